// `bench swap`: how soon a change is agreed, and what it costs the simulation.
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

/// Makes a small step every 20 ms, and notes the longest that one took.
class Simulation {
 public:
  explicit Simulation(TappedRun& run)
      : thread_(std::async(std::launch::async, [this, &run] { loop(run); })) {}
  ~Simulation() { running_ = false; }

  double take_longest() { return longest_.exchange(0); }
  void wait_for_steps(uint64_t count) {
    for (const uint64_t target = steps_ + count; steps_ < target;) {
      if (thread_.wait_for(std::chrono::milliseconds(1)) == std::future_status::ready)
        thread_.get();
    }
  }

 private:
  void loop(TappedRun& run) {
    Atoms atoms(1000);
    atoms.place(0.1, false);
    for (; running_; ++steps_) {
      longest_ = std::max<double>(run.step(atoms), longest_);
      ::usleep(20000);
    }
  }

  std::atomic<bool> running_ = true;
  std::atomic<double> longest_ = 0;
  std::atomic<uint64_t> steps_ = 0;
  std::future<void> thread_;
};

}  // namespace

Rows bench_swap(const Options& options) {
  const int swaps = options.quick ? 100 : 1000;
  const ScratchDirectory scratch;
  ::setenv("JITSTAGER_CACHE", (scratch.path() / "cache").c_str(),
           1);  // Every snippet is to be new.
  const std::string reply = scratch.path() / "reply";
  stager::KernelCache kernels;
  TappedRun run(Atoms::box_filter(), {}, kernels);
  Simulation simulation(run);
  simulation.wait_for_steps(150);
  const double memory_before = memory_of(::getpid());
  simulation.take_longest();
  simulation.wait_for_steps(250);
  const double longest_at_rest = simulation.take_longest();

  std::vector<double> swap_times;
  std::vector<double> compile_times;
  std::vector<double> set_times;
  ProgressLine progress;
  for (int swap = 0; swap < swaps; ++swap) {
    if (interrupted()) throw Error("interrupted");
    progress.update([&] { return fmt::format("swap {} of {}", swap, swaps); });
    const std::string filter =
        fmt::format("x >= lo && x < 1.{:04} && y >= lo && y < 1 && z >= lo && z < 1", swap);
    swap_times.push_back(time_of([&] {
      run_jitstager({"swap", run.directory(), "-e", filter, "--set", "lo=0", "--json"}, reply);
    }));
    compile_times.push_back(Json::parse(posix::read_file(reply)).at("compile_seconds"));
    simulation.wait_for_steps(1);
    set_times.push_back(time_of([&] { run_jitstager({"set", run.directory(), "lo=0.1"}); }));
  }
  simulation.wait_for_steps(5);
  const double compile = 1000 * median(compile_times);
  return {{"swap to a new snippet, median", 1000 * median(swap_times), "ms", compile, 82},
          {"compiling it, in process", compile, "ms"},
          {"set, median", 1000 * median(set_times), "ms", {}, 50},
          {"longest step during swaps", 1000 * simulation.take_longest(), "ms",
           1000 * longest_at_rest, 2},
          {fmt::format("tap's growth over {} swaps", swaps),
           memory_of(::getpid()) - memory_before,
           "MiB",
           {},
           10}};
}

}  // namespace jitstager::apps
