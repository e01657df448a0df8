/* The tap: a simulation's way of handing records to a JITStager run.
 *
 *   smarttap *tap;
 *   smarttap_open(&tap, "atoms", rank, ranks);
 *   for each output:
 *     smarttap_begin(tap, timestep, time);
 *     smarttap_field(tap, "id", SMARTTAP_I64, ids, sizeof ids[0]);
 *     smarttap_field(tap, "x", SMARTTAP_F64, &pos[0][0], sizeof pos[0]);
 *     smarttap_end(tap, count);
 *   smarttap_close(tap);
 *
 * Calls return SMARTTAP_OK or an error code, and smarttap_error gives the message. None is
 * collective, prints or exits. One thread at a time may use a tap; different taps are independent.
 * Without $JITSTAGER_OUT the calls succeed and do nothing. */
#ifndef SMARTTAP_H
#define SMARTTAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SMARTTAP_API __attribute__((visibility("default")))

typedef struct smarttap smarttap;

enum {
  SMARTTAP_OK = 0,
  SMARTTAP_INVALID = 1, /* A wrong argument, or a call out of order. */
  SMARTTAP_FAILED = 2,  /* The system failed us, and a step may have been dropped. */
  SMARTTAP_NOT_YET = 3  /* Only from smarttap_wait. */
};

typedef enum smarttap_type {
  SMARTTAP_I8,
  SMARTTAP_U8,
  SMARTTAP_I16,
  SMARTTAP_U16,
  SMARTTAP_I32,
  SMARTTAP_U32,
  SMARTTAP_I64,
  SMARTTAP_U64,
  SMARTTAP_F32,
  SMARTTAP_F64,
  /* Characters in place. They end at a zero byte, at the stride, or after SMARTTAP_TEXT_SIZE. */
  SMARTTAP_TEXT
} smarttap_type;

enum { SMARTTAP_TEXT_SIZE = 32 };

enum { SMARTTAP_MAX_DIMENSIONS = 8 };

/* Which index varies fastest in the caller's memory: the last, or the first. */
typedef enum smarttap_order { SMARTTAP_C_ORDER, SMARTTAP_FORTRAN_ORDER } smarttap_order;

/* Some cells of a global array, and where they are in the caller's memory. Each pointer is to one
 * value for each dimension, and all but `count` may be NULL. Indices count from 0. */
typedef struct smarttap_slab {
  int dimensions;
  const int64_t* offset; /* Of the first cell. */
  const int64_t* count;
  const int64_t* stride; /* From one cell to the next in the global array. */
  smarttap_order order;
  /* For memory with ghost cells: its whole shape, and where in it the first cell is. */
  const int64_t* memory_shape;
  const int64_t* memory_offset;
} smarttap_slab;

/* What openPMD says of an array. Each member may be NULL or 0 for its default. */
typedef struct smarttap_mesh {
  const char* record;              /* Such as "E/y" for a component of a vector field. */
  const char* geometry;            /* "cartesian" by default, or "thetaMode" and so on. */
  const char* geometry_parameters; /* Such as "m=2;imag=+". */
  /* Of the array's last axes, as in "z,r". In thetaMode the first axis counts modes, and has none.
   */
  const char* axis_labels;
  /* The staggering: where in its cell a value lies on each of those axes, from 0 to 1. */
  const double* position;
  double unit_si;          /* The factor to SI. */
  const double* dimension; /* Seven powers, as for smarttap_unit. */
  double time_offset;      /* From the step's time to that of these values. */
} smarttap_mesh;

#define SMARTTAP_OPEN_STEP INT64_MIN

typedef enum smarttap_phase_kind { SMARTTAP_COMPUTE, SMARTTAP_COMMUNICATE } smarttap_phase_kind;

/* Joins the run that $JITSTAGER_OUT names, whose stagers need not have started yet. Even on failure
 * *tap is set, to a tap that does nothing and holds the message; close it as usual. */
SMARTTAP_API int smarttap_open(smarttap** tap, const char* stream, int rank, int ranks);

/* Non-zero if the tap belongs to a run, and so it is worth preparing data for it. */
SMARTTAP_API int smarttap_active(const smarttap* tap);

/* Optional, before the first step: at most how many bytes of records or cells this rank will give
 * in it. That step is copied whole, and the first touch of a page costs many times the copy. So the
 * tap's own thread now touches that much memory, while the simulation sets up. */
SMARTTAP_API int smarttap_reserve(smarttap* tap, size_t bytes);

/* Starts a step. Every rank begins and ends every step, with zero records if it has none. `time`
 * is NAN if there is none. What the calls below describe lasts until the step ends. */
SMARTTAP_API int smarttap_begin(smarttap* tap, int64_t timestep, double time);

/* For a program that passes on another's steps: when, in seconds since 1970, this step and the
 * compute interval before it began there. Time to data then counts from those. */
SMARTTAP_API int smarttap_origin(smarttap* tap, double began, double interval_began);

/* A column: its first value, and the bytes from one value to the next (0 for a constant). */
SMARTTAP_API int smarttap_field(smarttap* tap, const char* name, smarttap_type type,
                                const void* first, ptrdiff_t stride);

/* A column's unit: the factor to SI, and the powers of length, mass, time, current, temperature,
 * amount and luminous intensity (NULL for none). */
SMARTTAP_API int smarttap_unit(smarttap* tap, const char* column, double unit_si,
                               const double dimension[7]);

/* Multiplies each value of a column of doubles by `factor` as it is read, so that a velocity, for
 * example, can be given as a momentum without a copy. A new factor needs a new kernel. */
SMARTTAP_API int smarttap_scale(smarttap* tap, const char* column, double factor);

/* The openPMD record that a column is stored as, such as "momentum/x". */
SMARTTAP_API int smarttap_openpmd_name(smarttap* tap, const char* column, const char* record);

/* The LAMMPS unit style, such as "metal", which gives well-known columns their units. */
SMARTTAP_API int smarttap_units(smarttap* tap, const char* style);

/* The whole simulation's box. `tilt` is xy, xz and yz, or NULL for an orthogonal box. `boundary`
 * has LAMMPS's flags for the three axes, such as "pp pp fs"; p is periodic. */
SMARTTAP_API int smarttap_box(smarttap* tap, const double lo[3], const double hi[3],
                              const double tilt[3], const char* boundary);

/* The same for a cell in any orientation: `vectors` is a, b and c, one after the other. */
SMARTTAP_API int smarttap_cell(smarttap* tap, const double origin[3], const double vectors[9],
                               const char* boundary);

/* A value stored with the step. Snippets see a number as step.attr.NAME. */
SMARTTAP_API int smarttap_attribute(smarttap* tap, const char* name, double value);
SMARTTAP_API int smarttap_text_attribute(smarttap* tap, const char* name, const char* value);

/* Declares a global array of numbers for this step. Ranks that do not write to it need not. */
SMARTTAP_API int smarttap_array(smarttap* tap, const char* name, smarttap_type type, int dimensions,
                                const int64_t* shape);

/* Before its first write: what unwritten cells hold, in place of NaN or 0; and where its first cell
 * is and how far apart cells are. Ranks must agree on these, as on the type and shape. */
SMARTTAP_API int smarttap_fill(smarttap* tap, const char* name, const void* value);
SMARTTAP_API int smarttap_grid(smarttap* tap, const char* name, const double* origin,
                               const double* spacing);
SMARTTAP_API int smarttap_describe_mesh(smarttap* tap, const char* name, const smarttap_mesh* mesh);

/* Copies the cells, and the memory is the caller's again. Where writes overlap, the highest rank's
 * holds, and of one rank's the last. Give the step's box and units before its first write. */
SMARTTAP_API int smarttap_write(smarttap* tap, const char* name, const smarttap_slab* slab,
                                const void* values);

/* Declares and writes an array of one cell. */
SMARTTAP_API int smarttap_scalar(smarttap* tap, const char* name, smarttap_type type,
                                 const void* value);

/* Reads cells. `step` is an index; or -1 for the last step that this rank has ended, -2 for the one
 * before, and so on back into earlier launches; or SMARTTAP_OPEN_STEP, in which a rank sees only
 * its own writes. It waits, up to the run's timeout, until every rank has ended the step. Outside a
 * run it fails. */
SMARTTAP_API int smarttap_read(smarttap* tap, int64_t step, const char* name, smarttap_type type,
                               const smarttap_slab* slab, void* into);

/* The same in the background. Leave the memory alone until smarttap_wait has returned anything but
 * SMARTTAP_NOT_YET, which it does if the read has not ended within `seconds`. */
SMARTTAP_API int smarttap_start_read(smarttap* tap, int64_t step, const char* name,
                                     smarttap_type type, const smarttap_slab* slab, void* into,
                                     int64_t* request);
SMARTTAP_API int smarttap_wait(smarttap* tap, int64_t request, double seconds);

/* What an array of that step is. */
SMARTTAP_API int smarttap_shape(smarttap* tap, int64_t step, const char* name, smarttap_type* type,
                                int* dimensions, int64_t shape[SMARTTAP_MAX_DIMENSIONS]);

/* A tap that only reads, from a run that is live or over; its step -1 is the last that is stored.
 */
SMARTTAP_API int smarttap_open_reader(smarttap** tap, const char* out, const char* stream);

/* Takes one tile of `count` records; the arrays are then the caller's again. Call smarttap_field
 * again to point each column at the next tile. Describe all else before the first tile. */
SMARTTAP_API int smarttap_chunk(smarttap* tap, size_t count);

/* Takes the last `count` records and ends the step. It returns once the kernel has run and the
 * arrays are the caller's again; the transfer goes on in the background. */
SMARTTAP_API int smarttap_end(smarttap* tap, size_t count);

/* Ends the step without its records and cells. It becomes a gap, with this reason. */
SMARTTAP_API int smarttap_abandon(smarttap* tap, const char* reason);

/* Says that the simulation now begins to compute, or to communicate. Call it in every cycle, with
 * or without output. Under `--schedule phase` the stagers then
 * pull only while this rank computes. */
SMARTTAP_API int smarttap_phase(smarttap* tap, smarttap_phase_kind phase);

/* Returns once every step that has ended is stored or spilled. */
SMARTTAP_API int smarttap_flush(smarttap* tap);

/* Flushes, leaves the run and frees the tap. For its message, call smarttap_error(NULL). */
SMARTTAP_API int smarttap_close(smarttap* tap);

/* The message of the tap's last failed call; for NULL, of this thread's. It is never NULL, and is
 * valid until the next call. */
SMARTTAP_API const char* smarttap_error(const smarttap* tap);

/* Something the user should hear of that is no error, such as that the stagers are gone and steps
 * are being spilled. Each is returned once; NULL when there is none. Valid until the next call. */
SMARTTAP_API const char* smarttap_warning(smarttap* tap);

/* Non-zero once `jitstager stop`, or a snippet's stop(), has asked the simulation to end its run in
 * good order. Ranks hear of it at different moments, so let them agree before they act, as by a
 * broadcast from rank 0. It never waits. */
SMARTTAP_API int smarttap_stop_requested(smarttap* tap);

/* The number of timesteps between steps that `jitstager swap --every` has last asked for, or 0. The
 * ranks must agree on it in the same way. The command is refused until a simulation has called this
 * and then ended a step. It never waits. */
SMARTTAP_API int smarttap_interval_requested(smarttap* tap);

#ifdef __cplusplus
}
#endif

#endif
