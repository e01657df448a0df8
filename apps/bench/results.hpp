// A benchmark's rows, and the way its times are taken.
#pragma once

#include <functional>
#include <optional>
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

  bool met() const { return !target || (higher_is_better ? value >= *target : value <= *target); }
};

using Rows = std::vector<Row>;

double median(std::vector<double> values);

/// The seconds that a call takes.
double time_of(const std::function<void()>& work);

/// Each contender returns its own time. They take turns, after one round to warm up, so that a
/// busy spell of the machine falls on all alike. Returns the medians.
std::vector<double> race(const std::vector<std::function<double()>>& contenders, int rounds,
                         bool warms_up = true);

/// Private and shared-memory pages of a process, in MiB. Mapped libraries are left out.
double memory_of(int process);

/// Runs this build's `jitstager` with its standard output sent to a file, and likewise its errors
/// if a file is named. Returns the peak resident memory of its largest process, in MiB. Throws
/// Error if it fails.
double run_jitstager(std::vector<std::string> arguments, const std::string& output = "/dev/null",
                     const std::string& errors = "");

/// The seconds that a Python script prints; 0 if it cannot be run.
double time_python(std::string_view script, std::vector<std::string> arguments);

Rows bench_apply(const Options& options);
Rows bench_metadata(const Options& options);
Rows bench_compactor(const Options& options);
Rows bench_faults(const Options& options);
Rows bench_feedback(const Options& options);
Rows bench_marshal(const Options& options);
Rows bench_replay(const Options& options);
Rows bench_scale(const Options& options);
Rows bench_schedule(const Options& options);
Rows bench_swap(const Options& options);
Rows bench_transforms(const Options& options);

}  // namespace jitstager::apps
