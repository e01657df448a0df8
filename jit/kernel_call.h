/* How a kernel is called. The host and the generated C are both compiled with this text. */

/* After this many runaway loops, the rest of a block is kept as faulted. */
enum { runaways_to_give_up = 100 };

struct KernelCall {
  /* The records. */
  long long count;
  const char* const* arrays; /* The base of each array of the layout. */
  char* const* outputs;      /* Where each output column continues, with room for `count`. */
  unsigned char* marks;      /* `count` zeroed bytes, for BATCH and for the two-pass strategy. */

  /* What the snippet sees beside them. */
  long long index, timestep;
  double time, lo[3], hi[3], cell[3][3], inverse_cell[3][3];
  int periodic[3];
  const double* attributes;
  const void* arguments; /* Eight bytes for each PARAM. */

  /* Asked now and then. A non-zero answer abandons the call, whose output is then void. */
  int (*expired)(struct KernelCall* call);
  double deadline;
  int abandoned;

  /* Results. The last three continue from what they hold, as a block may take several calls. */
  long long kept, faults;
  int first_fault; /* The line times 256, plus the kind. */
  int runaways;
};
