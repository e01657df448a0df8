// What the grid workloads share. They imitate other codes' output only, and compute nothing.
#pragma once

#include <mpi.h>
#include <smarttap.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace workload {

using Indices = std::vector<int64_t>;

class Job {
 public:
  Job() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  }
  ~Job() { MPI_Finalize(); }

  smarttap* open(const char* stream) const {
    smarttap* tap = nullptr;
    check(smarttap_open(&tap, stream, rank, ranks));
    return tap;
  }

  static void check(int code) {
    if (code == SMARTTAP_OK) return;
    std::fprintf(stderr, "error: %s\n", smarttap_error(nullptr));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  /// Where this rank's share of `total` things begins, or with 1 where it ends.
  int64_t border(int64_t total, int later = 0) const { return total * (rank + later) / ranks; }

  /// Rank 0 prints, for each step, the longest that any rank took.
  void report(std::vector<double> seconds) const {
    MPI_Allreduce(MPI_IN_PLACE, seconds.data(), static_cast<int>(seconds.size()), MPI_DOUBLE,
                  MPI_MAX, MPI_COMM_WORLD);
    for (size_t step = 0; rank == 0 && step < seconds.size(); ++step)
      std::printf("%.9f\n", seconds[step]);
  }

  int rank = 0;
  int ranks = 1;
};

inline void declare(smarttap* tap, const char* name, smarttap_type type, const Indices& shape) {
  Job::check(smarttap_array(tap, name, type, static_cast<int>(shape.size()), shape.data()));
}

/// The slab points into the arguments, which must outlive it.
inline smarttap_slab slab_of(const Indices& offset, const Indices& count) {
  return {static_cast<int>(count.size()), offset.data(), count.data()};
}

}  // namespace workload
