// `bench compactor`: each part of the compactor, on against off, on the workloads in
// apps/workloads.
#include <fcntl.h>

#include <iterator>
#include <random>
#include <sstream>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/grid/overlay.hpp"

namespace jitstager::apps {
namespace {

using Words = std::vector<std::string>;

/// Runs a workload on two ranks, and returns the median of what it prints for each step but the
/// first two, whose buffers are cold.
double time_workload(const std::string& compactor, const std::string& name, int steps,
                     const Words& arguments) {
  const ScratchDirectory scratch;
  Words words{"run",
              "-o",
              scratch.path() / "out",
              "--compactor",
              compactor,
              "--",
              "env",
              "OMPI_MCA_mpi_yield_when_idle=1",
              "mpiexec",
              "-n",
              "2",
              posix::installed_path("libexec/jitstager-" + name),
              std::to_string(2 + steps)};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Path printed = scratch.path() / "printed";
  run_jitstager(words, printed, posix::File(scratch.path() / "log", O_WRONLY | O_CREAT).name());
  std::istringstream lines(posix::read_file(printed));
  const std::vector<double> seconds{std::istream_iterator<double>(lines), {}};
  return median({seconds.begin() + 2, seconds.end()});
}

/// Each piece overlaps the next, and they come in random order.
double time_overlay(int64_t count) {
  std::vector<grid::Slab> writes(count);
  for (int64_t i = 0; i < count; ++i) writes[i] = {{2 * i, 3}};
  std::ranges::shuffle(writes, std::mt19937(1));
  return time_of([&] { grid::overlay(writes); });
}

struct Case {
  std::string name;
  std::string on;
  std::string off;
  std::string workload;
  Words arguments;
  std::optional<double> target;
};

}  // namespace

Rows bench_compactor(const Options& options) {
  const std::string rows = options.quick ? "128" : "512";
  const int steps = options.quick ? 3 : 5;
  const std::vector<Case> cases = {
      {"buffering, strided pieces", "buffering", "none", "matrix", {"strided", rows}, 50},
      {"stealing, a neighbour's rows",
       "buffering,morphing,stealing",
       "buffering,morphing",
       "matrix",
       {"reread", rows},
       70},
      {"morphing, rows written three times", "morphing", "none", "matrix", {"rewritten", rows}, 40},
      {"the same, beside buffering",
       "buffering,morphing",
       "buffering",
       "matrix",
       {"rewritten", rows},
       {}},
      {"buffering, whole rows (the paper: 30)", "buffering", "none", "matrix", {"rows", rows}, {}},
      {"buffering, FLASH-like (the paper: 42 to 55)", "buffering", "none", "flash", {}, {}}};
  Rows results;
  for (const Case& one : cases) {
    const auto with = [&](const std::string& parts) {
      return [&] { return time_workload(parts, one.workload, steps, one.arguments); };
    };
    const auto times = median_times({with(one.on), with(one.off)}, options.quick ? 1 : 3, false);
    results.push_back({one.name, 100 * (1 - times[0] / times[1]), "% of the time saved",
                       1000 * times[1], one.target, true});
  }
  const ScratchDirectory files;
  const auto blocked =
      median_times({[] { return time_workload("buffering,morphing,stealing", "chimera", 20, {}); },
                    [&] { return time_workload("none", "chimera", 20, {files.path()}); }},
                   options.quick ? 1 : 3, false);
  results.push_back({"CHIMERA-like, blocked", blocked[0] / blocked[1], "x parallel HDF5",
                     1000 * blocked[1], 0.1});
  const auto overlaid = median_times(
      {[] { return time_overlay(1'000'000); }, [] { return time_overlay(100'000); }}, 3, false);
  results.push_back({"morphing a million pieces (n log n: 12)", overlaid[0] / overlaid[1],
                     "x a tenth as many", 1000 * overlaid[1]});
  return results;
}

}  // namespace jitstager::apps
