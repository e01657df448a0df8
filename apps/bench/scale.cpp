// `bench scale`: one stager's cost as its taps multiply, and both sides' memory over a long run.
#include <unistd.h>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/feeder/feeder.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/files/journal.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr uint64_t records_per_tap = 1000;

/// A stager of its own, and taps in this process.
class ManyTaps {
 public:
  explicit ManyTaps(uint32_t taps)
      : run_(scratch_.path() / "out"),
        stager_(local_mpi_job(1,
                              {posix::installed_path("bin/jitstager"), "stage", "-o", run_.root(),
                               "-e", "x > global_quantile(x, 0.9)", "--when-late", "wait"},
                              scratch_)),
        table_(wire::Table::allocate({{"x"}, {"y"}, {"z"}}, taps * records_per_tap)),
        feeder_(taps) {
    for (uint64_t row = 0; row < table_.rows; ++row) {
      const auto x = static_cast<double>(row * 7919 % 100003);
      std::memcpy(table_.columns[0] + row * sizeof x, &x, sizeof x);
    }
    while (!run_.read_contact()) {
      if (stager_.wait_for(0.005)) throw Error("the benchmark's stager did not start");
    }
    ::setenv("JITSTAGER_OUT", run_.root().c_str(), 1);
  }

  void run(int steps) {
    for (int step = 0; step < steps; ++step) {
      if (interrupted()) throw Error("interrupted");
      feeder_.feed("atoms", {.timestep = timestep_++}, table_);
    }
  }

  double stager_memory() const { return memory_of(stager_.pid()); }

  /// Ends the run. Returns the median of the stager's CPU time for a step, in milliseconds.
  double finish() {
    feeder_.close();
    if (stager_.wait() != 0) throw Error("the benchmark's stager failed");
    std::vector<double> times;
    files::JournalContents journal = files::read_journal(run_.journal());
    for (const auto& [index, step] : journal.steps["atoms"])
      times.push_back(1000 * step.timing->stager_cpu);
    if (std::ssize(times) != timestep_) throw Error("the benchmark's steps were not all stored");
    return median(times);
  }

 private:
  ScratchDirectory scratch_;
  wire::RunDirectory run_;
  posix::Child stager_;
  wire::Table table_;
  Feeder feeder_;
  int64_t timestep_ = 0;
};

/// The stager's CPU time for a step, and its memory.
std::pair<double, double> measure_taps(uint32_t taps, int steps) {
  ManyTaps many(taps);
  many.run(steps);
  const double memory = many.stager_memory();
  return {many.finish(), memory};
}

}  // namespace

Rows bench_scale(const Options& options) {
  posix::raise_open_file_limit();
  ManyTaps pair(2);
  pair.run(1000);
  const double tap_before = memory_of(::getpid());
  const double stager_before = pair.stager_memory();
  pair.run(9000);
  Rows rows{
      {"taps' growth from step 1,000 to 10,000", memory_of(::getpid()) - tap_before, "MiB", {}, 2},
      {"stager's growth from step 1,000 to 10,000",
       pair.stager_memory() - stager_before,
       "MiB",
       {},
       2}};
  pair.finish();

  const int steps = options.quick ? 12 : 40;
  const auto [few_cpu, few_memory] = measure_taps(2, steps);
  const auto [some_cpu, some_memory] = measure_taps(128, steps);
  const auto [many_cpu, many_memory] = measure_taps(512, steps);
  // Four times the taps should cost four times as much, beyond what the stager costs with hardly
  // any.
  rows.insert(rows.end(), {{"stager's CPU for a step of 512 taps", many_cpu, "ms"},
                           {"the same, against 128 taps",
                            (many_cpu - few_cpu) / (some_cpu - few_cpu), "x", some_cpu, 5},
                           {"stager's memory with 512 taps", many_memory, "MiB"},
                           {"the same, against 128 taps",
                            (many_memory - few_memory) / (some_memory - few_memory),
                            "x",
                            {},
                            5}});
  return rows;
}

}  // namespace jitstager::apps
