// A stand-in simulation, whose arguments are NAME=VALUE. Its records depend only on its seed, the
// timestep and their ids. It prints each timestep that it has ended, and what its tap says.
#define _GNU_SOURCE
#include <pthread.h>
#include <smarttap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char** arguments;

static const char* text(const char* name, const char* otherwise) {
  const size_t size = strlen(name);
  for (char** word = arguments; *word != NULL; ++word) {
    if (strncmp(*word, name, size) == 0 && (*word)[size] == '=') return *word + size + 1;
  }
  return otherwise;
}

static long number(const char* name, long otherwise) {
  return text(name, NULL) != NULL ? atol(text(name, NULL)) : otherwise;
}

static void report(smarttap* tap, int code) {
  if (code != SMARTTAP_OK) printf("error: %s\n", smarttap_error(tap));
  for (const char* warning; (warning = smarttap_warning(tap)) != NULL;)
    printf("warning: %s\n", warning);
}

static void* simulate(void* stream);

// The child tries the inherited tap, closes it, and then makes a stream of its own.
static void fork_helper(smarttap* tap) {
  const pid_t child = fork();
  if (child == 0) {
    const int begun = smarttap_begin(tap, 0, 0);
    const int active = smarttap_active(tap);
    printf("child: begin %d, active %d, close %d\n", begun, active, smarttap_close(tap));
    simulate("child");
    exit(0);
  }
  waitpid(child, NULL, 0);
}

static void* simulate(void* stream) {
  const long rank = number("rank", 0), ranks = number("ranks", 1), all = number("records", 20);
  const long first = all * rank / ranks, count = all * (rank + 1) / ranks - first;
  const int is_child = strcmp(stream, "child") == 0;
  int64_t* id = calloc(count + 1, sizeof *id);
  double* x = calloc(count + 1, sizeof *x);
  if (id == NULL || x == NULL) exit(9);
  smarttap* tap = NULL;
  const int opened = smarttap_open(&tap, stream, rank, ranks);
  report(tap, opened);
  for (long step = 0; step < number("steps", 6); ++step) {
    if (step == number("pause", -1)) {  // It flushes, and waits until the file `go` is there.
      report(tap, smarttap_flush(tap));
      for (puts("paused"); access(text("go", "go"), F_OK) != 0;) usleep(5000);
    }
    const long timestep = number("start", 0) + step;
    for (long i = 0; i < count; ++i) {
      id[i] = 1000000 * number("seed", 0) + first + i;
      x[i] = (first + i + timestep) % 20;
    }
    smarttap_begin(tap, timestep, timestep);
    smarttap_field(tap, "id", SMARTTAP_I64, id, sizeof *id);
    smarttap_field(tap, "x", SMARTTAP_F64, x, sizeof *x);
    report(tap, smarttap_end(tap, count));
    printf("ended %ld\n", timestep);
    if (number("flush", 0)) report(tap, smarttap_flush(tap));
    if (number("stops", 0) && smarttap_stop_requested(tap)) break;
    if (step == number("fork", -1) && !is_child) fork_helper(tap);
  }
  if (is_child) return NULL;  // Its tap is closed at exit.
  if (number("hold", 0)) {    // It stays open until the file `close` is there.
    report(tap, smarttap_flush(tap));
    for (puts("holding"); access("close", F_OK) != 0;) usleep(5000);
  }
  report(tap, smarttap_flush(tap));
  report(NULL, smarttap_close(tap));
  puts("done");
  return NULL;
}

int main(int count, char** words) {
  (void)count;
  arguments = words + 1;
  setvbuf(stdout, NULL, _IOLBF, 0);
  void* stream = (void*)text("stream", "atoms");
  if (number("stack", 0) == 0) return simulate(stream) != NULL;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, number("stack", 0));
  pthread_t thread;
  return pthread_create(&thread, &attributes, simulate, stream) != 0 || pthread_join(thread, NULL);
}
