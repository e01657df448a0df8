/* How a kernel is called. The host and the generated C are both compiled with this text. */

/* After this many runaway loops, the rest of a block is kept as faulted. */
enum { runaways_to_give_up = 100 };

/* The most records that a kernel with stages packs at a time, and that task_test samples. */
enum { window_size = 2048 };

/* What a call is for. Those from task_evaluate to task_schedule take no records, and write
   eight bytes to `results` for each result. */
enum {
  task_cook,
  task_summarise, /* Only the summarised functions are run, as the features are not known yet. */
  task_test,      /* Counts, in `kept`, the records of a sample for which one of the tests holds. */
  task_evaluate,  /* Gives each feature's quantile level, and then the bounds of all bins. */
  task_steer,     /* Gives every PARAM. */
  task_series,    /* Gives each SERIES. */
  task_schedule,  /* Gives SCHEDULE's answer. */
  task_pairs      /* Marks each of `count` pairs that PAIR accepts or faults on. */
};

/* What a SCHEDULE function is told of a block that waits to be pulled. */
struct KernelRequest {
  long long rank, ranks, step, timestep, bytes, in_flight, bytes_in_flight, memory_free, computing;
  double age;
};

struct KernelCall {
  int task;
  void* results;
  const struct KernelRequest* request;

  /* The records. */
  long long count;
  const char* const* arrays; /* The base of each array of the layout. */
  char* const* outputs; /* Where each output and side column continues, with room for `count`. */
  unsigned char* marks; /* `count` zeroed bytes, for BATCH and for the two-pass strategy. */
  const unsigned long long *firsts, *seconds; /* Each pair's records. */
  const double* distances;
  int test, sample_size;

  /* For top() and the words that remember: a value for each record. Null stands for zeros. */
  const double* const* given;

  /* What the snippet sees beside them. */
  long long index, timestep;
  double time, lo[3], hi[3], cell[3][3], inverse_cell[3][3];
  int periodic[3];
  const double* attributes;
  const void* arguments; /* Eight bytes for each PARAM, feature and bound of bins. */

  /* Callbacks for near(), kept_before() and listed(). */
  unsigned long long searchable; /* A bit for each near() that does not have too many sites. */
  void* host;
  int (*is_near)(void* host, int sites, double x, double y, double z, double radius);
  int (*was_kept)(void* host, long long id);
  int (*is_listed)(void* host, long long id);
  void (*found_site)(void* host, int sites, double x, double y, double z);

  /* Polled while the kernel runs. A non-zero answer abandons the call, whose output must then be
     ignored. */
  int (*expired)(struct KernelCall* call);
  double deadline;
  int abandoned;

  unsigned long long alerts; /* A bit for each alert() and stop() that STEER has called. */

  /* Results. The last three continue from what they hold, as a block may take several calls. */
  long long kept, mixed_tiles, faults;
  int first_fault; /* The line times 256, plus the kind. */
  int runaways;
};
