// A benchmark's rows, and the way its times are taken.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "apps/cli/options.hpp"

namespace jitstager::apps {

struct Row {
  std::string name;
  double value = 0;  ///< The figure that the target is about.
  std::string unit;
  std::optional<double> baseline;  ///< In milliseconds, from the same run.
  std::optional<double> target;
  bool higher_is_better = false;
  std::optional<std::array<double, 2>> spread;  ///< The value's quartiles over the rounds.

  bool met() const { return !target || (higher_is_better ? value >= *target : value <= *target); }
};

using Rows = std::vector<Row>;

using Times = std::vector<double>;
/// The alternatives that a benchmark compares. Each runs once when called, and returns its seconds.
using TimedCases = std::vector<std::function<double()>>;

double median(std::vector<double> values);
std::array<double, 2> quartiles(std::vector<double> values);
/// Returns the series of times that has the least median.
const Times& fastest(std::span<const Times> all);

/// Our time over theirs, and theirs over ours. Each is the median of the rounds' ratios.
Row share_of(std::string name, const Times& ours, const Times& theirs, std::string unit,
             std::optional<double> target = {});
Row speedup(std::string name, const Times& ours, const Times& theirs, std::string unit,
            std::optional<double> target = {});
Row in_milliseconds(const std::string& name, Times seconds, const std::string& what);

/// Runs the parts that --only names, or else all of them.
Rows run_parts(const Options& options,
               const std::vector<std::pair<std::string, std::function<Rows()>>>& parts);

/// The seconds that a call takes.
double time_of(const std::function<void()>& work);

/// Returns each case's time in each round. The cases take turns, after one round to warm up, so
/// that a busy spell of the machine affects all alike.
std::vector<Times> time_in_turns(const TimedCases& cases, int rounds, bool warms_up = true);
/// Returns each case's median from time_in_turns().
std::vector<double> median_times(const TimedCases& cases, int rounds, bool warms_up = true);

/// Counts calls of operator new. It is defined only in jitstager-bench.
uint64_t allocations_of_this_thread();

Rows bench_apply(const Options& options);
Rows bench_metadata(const Options& options);
Rows bench_compactor(const Options& options);
Rows bench_faults(const Options& options);
Rows bench_feedback(const Options& options);
Rows bench_marshal(const Options& options);
Rows bench_peers(const Options& options);
Rows bench_replay(const Options& options);
Rows bench_scale(const Options& options);
Rows bench_schedule(const Options& options);
Rows bench_specialize(const Options& options);
Rows bench_swap(const Options& options);
Rows bench_transforms(const Options& options);
Rows bench_ttd(const Options& options);

}  // namespace jitstager::apps
