// Preloaded into real processes, it makes one of them fail at an exact point. While the file
// `fault` is in the working directory, its words say where and how:
//
//   PROGRAM RANK FUNCTION ACTION
//
// RANK is that in the MPI job, or 0 outside an MPI job. ACTION is `freeze` to stop the process,
// `kill`, `hang` to block the calling thread as a dead disk does, or the seconds for which to delay
// the call.
//
// If $LOG_WRITES names a file, each pwrite to a step file or a pack adds a line to it:
//
//   HOST FILE OFFSET SIZE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static void reach(const char* function) {
  FILE* file = fopen("fault", "re");
  if (file == NULL) return;
  char program[64], rank[16], where[64], action[16];
  const int words = fscanf(file, "%63s %15s %63s %15s", program, rank, where, action);
  fclose(file);
  const char* own_rank = getenv("OMPI_COMM_WORLD_RANK");
  if (own_rank == NULL) own_rank = getenv("PMI_RANK");
  if (words != 4 || strcmp(where, function) != 0 ||
      strcmp(program, program_invocation_short_name) != 0 ||
      strcmp(rank, own_rank != NULL ? own_rank : "0") != 0) {
    return;
  }
  if (strcmp(action, "kill") == 0) raise(SIGKILL);
  while (strcmp(action, "hang") == 0) pause();
  // mpirun thaws a rank before it ends it, and this one is to stay frozen.
  while (strcmp(action, "freeze") == 0 && access("fault", F_OK) == 0) raise(SIGSTOP);
  sleep(atoi(action));
}

static void log_write(int file, size_t size, off_t at) {
  char link[64], path[4096] = "", host[256] = "";
  if (getenv("LOG_WRITES") == NULL || size == 0) return;
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) < 0) return;
  if (strstr(path, "/.live/atoms_") == NULL && strstr(path, ".pack") == NULL) return;
  gethostname(host, sizeof host - 1);
  FILE* log = fopen(getenv("LOG_WRITES"), "ae");
  fprintf(log, "%s %s %lld %zu\n", host, strrchr(path, '/') + 1, (long long)at, size);
  fclose(log);
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t at) {
  reach("pwrite");
  log_write(file, size, at);
  return ((__typeof__(&pwrite))dlsym(RTLD_NEXT, "pwrite"))(file, bytes, size, at);
}

// This counts as a pwrite.
ssize_t pwritev(int file, const struct iovec* pieces, int count, off_t at) {
  size_t size = 0;
  for (int i = 0; i < count; ++i) size += pieces[i].iov_len;
  reach("pwrite");
  log_write(file, size, at);
  return ((__typeof__(&pwritev))dlsym(RTLD_NEXT, "pwritev"))(file, pieces, count, at);
}

#define INTERCEPT(result, name, parameters, arguments)               \
  result name parameters {                                           \
    reach(#name);                                                    \
    return ((result(*) parameters)dlsym(RTLD_NEXT, #name))arguments; \
  }

INTERCEPT(int, fsync, (int file), (file))
INTERCEPT(int, rename, (const char* from, const char* to), (from, to))
INTERCEPT(int, remove, (const char* path), (path))
INTERCEPT(int, setitimer, (int which, const void* value, void* before), (which, value, before))
INTERCEPT(int, MPI_Init_thread, (int* count, char*** words, int level, int* given),
          (count, words, level, given))
INTERCEPT(int, MPI_Finalize, (void), ())
INTERCEPT(int, MPI_Iprobe, (int from, int tag, void* job, int* found, void* status),
          (from, tag, job, found, status))
