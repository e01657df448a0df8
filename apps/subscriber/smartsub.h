/* A subscriber: a program's way of receiving the whole steps of a JITStager run.
 *
 *   smartsub *sub;
 *   const smartsub_step *step;
 *   smartsub_open(&sub, "out", "atoms", rank, ranks);
 *   smartsub_filter(sub, "c_pe > -3");
 *   while (smartsub_next(sub, INFINITY, &step) == SMARTSUB_OK)
 *     draw(smartsub_values(step, "x", SMARTTAP_F64), step->count);
 *   smartsub_close(sub);
 *
 * Calls return SMARTSUB_OK or another code, and smartsub_error gives the message. None is
 * collective. To catch up from step files the library uses HDF5, which serves one thread at a time,
 * and to filter those it starts a process that compiles. */
#ifndef SMARTSUB_H
#define SMARTSUB_H

#include <smarttap.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct smartsub smartsub;

enum {
  SMARTSUB_OK = 0,
  SMARTSUB_INVALID = 1, /* A wrong argument, or a filter that does not fit the step. */
  SMARTSUB_FAILED = 2,
  SMARTSUB_NOT_YET = 3, /* No step has come in the time given. */
  SMARTSUB_END = 4      /* The run is over, and all its steps have been given. */
};

typedef struct smartsub_column {
  const char* name;
  smarttap_type type;
  const void* values; /* Packed. A text takes SMARTTAP_TEXT_SIZE bytes, padded with zeros. */
} smartsub_column;

/* This rank's slab of an array: an equal share across the longest axis, which may be empty. */
typedef struct smartsub_array {
  const char* name;
  smarttap_type type;
  int dimensions;
  int64_t shape[SMARTTAP_MAX_DIMENSIONS];
  int64_t offset[SMARTTAP_MAX_DIMENSIONS], count[SMARTTAP_MAX_DIMENSIONS];
  const void* values;             /* Packed, in C order. */
  const double *origin, *spacing; /* As for smarttap_grid; NULL if the array has no grid. */
  smarttap_mesh mesh;
} smartsub_array;

typedef struct smartsub_step {
  int64_t index, timestep;
  double time;                  /* NAN if there is none. */
  double origin[3], vectors[9]; /* The cell, as for smarttap_cell; zeros if there is none. */
  size_t count;                 /* This rank's records. */
  size_t column_count;
  const smartsub_column* columns;
  uint64_t faults;    /* Records that the filter faulted on, which are kept. */
  uint64_t missed;    /* Steps since the last that the run had removed, or never stored. */
  size_t array_count; /* 0 without smartsub_arrays. */
  const smartsub_array* arrays;
} smartsub_step;

/* The run need not have started, and may have ended. `stream` may be NULL for the run's only one,
 * or else "atoms", or else the only one beside "fields". Of each step, rank r of n gets the r-th of
 * n equal runs of rows, less what its filter rejects. Even on failure *sub is set, and holds the
 * message. */
SMARTTAP_API int smartsub_open(smartsub** sub, const char* out, const char* stream, int rank,
                               int ranks);

/* These seven come before the first step. The filter is an expression, or the text of a snippet. */
SMARTTAP_API int smartsub_filter(smartsub* sub, const char* expression);
SMARTTAP_API int smartsub_snippet(smartsub* sub, const char* source);
SMARTTAP_API int smartsub_set(smartsub* sub, const char* parameter, const char* value);
/* The columns to receive, as in "id,x,y". */
SMARTTAP_API int smartsub_fields(smartsub* sub, const char* names);
/* The arrays to receive, as in "E_y,rho", or NULL for all. */
SMARTTAP_API int smartsub_arrays(smartsub* sub, const char* names);
/* Only this piece of each step that --partition has cut. */
SMARTTAP_API int smartsub_piece(smartsub* sub, int64_t piece);
/* Skips to the newest step each time. Otherwise every step is given, from the first on. */
SMARTTAP_API int smartsub_latest(smartsub* sub);

/* The next step is the first from `index` on, even under smartsub_latest. Ranks that want the same
 * latest step let one of them choose, and the others seek its index. */
SMARTTAP_API int smartsub_seek(smartsub* sub, int64_t index);

/* Waits up to `seconds` for a step, which is valid until the next call. */
SMARTTAP_API int smartsub_next(smartsub* sub, double seconds, const smartsub_step** step);

/* One whole stored step of the stream that smartsub_open named, without its arrays, whatever else
 * has been asked for. It is valid until the next call. */
SMARTTAP_API int smartsub_read(smartsub* sub, int64_t index, const smartsub_step** step);

/* All else that is known of the last step given, as JSON: its `info` (box, units and attributes),
 * `summary` and `schema`, and after smartsub_read its operator's `version` and its `histograms`.
 * NaN is null, and an infinity is the text "inf" or "-inf". */
SMARTTAP_API const char* smartsub_description(smartsub* sub);

/* NULL unless the step has such a column. */
SMARTTAP_API const void* smartsub_values(const smartsub_step* step, const char* name,
                                         smarttap_type type);

SMARTTAP_API const char* smartsub_error(const smartsub* sub);
SMARTTAP_API void smartsub_close(smartsub* sub);

#ifdef __cplusplus
}
#endif

#endif
