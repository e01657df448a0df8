#include "apps/bench/results.hpp"

#include <algorithm>
#include <numeric>

#include "apps/tools/launch/mpi_job.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values.at((values.size() - 1) / 2), values.at(values.size() / 2));
}

std::array<double, 2> quartiles(std::vector<double> values) {
  std::ranges::sort(values);
  return {values.at(values.size() / 4), values.at(values.size() - 1 - values.size() / 4)};
}

const Times& fastest(std::span<const Times> all) {
  return *std::ranges::min_element(all, {}, median);
}

Row share_of(std::string name, const Times& ours, const Times& theirs, std::string unit,
             std::optional<double> target) {
  Times ratios(ours.size());
  std::ranges::transform(ours, theirs, ratios.begin(), std::divides());
  return {std::move(name), median(ratios), std::move(unit),  1000 * median(theirs),
          target,          false,          quartiles(ratios)};
}

Row speedup(std::string name, const Times& ours, const Times& theirs, std::string unit,
            std::optional<double> target) {
  Row row = share_of(std::move(name), theirs, ours, std::move(unit), target);
  row.baseline = 1000 * median(theirs);
  row.higher_is_better = true;
  return row;
}

Row in_milliseconds(const std::string& name, Times seconds, const std::string& what) {
  for (double& value : seconds) value *= 1000;
  return {name, median(seconds), "ms " + what, {}, {}, false, quartiles(seconds)};
}

Rows run_parts(const Options& options,
               const std::vector<std::pair<std::string, std::function<Rows()>>>& parts) {
  std::vector<std::string> names(parts.size());
  std::ranges::transform(parts, names.begin(), [](const auto& part) { return part.first; });
  for (const std::string& name : options.bench.only) {
    if (std::ranges::count(names, name) == 0)
      throw UsageError("there is no part '" + name + "'. " + wire::suggest(name, names));
  }
  Rows rows;
  for (const auto& [name, measure] : parts) {
    if (options.bench.only.empty() || std::ranges::count(options.bench.only, name) > 0)
      std::ranges::move(measure(), std::back_inserter(rows));
  }
  return rows;
}

double time_of(const std::function<void()>& work) {
  const double start = posix::steady_time();
  work();
  return posix::steady_time() - start;
}

std::vector<Times> time_in_turns(const TimedCases& cases, int rounds, bool warms_up) {
  std::vector<std::vector<double>> times(cases.size());
  for (int round = warms_up ? -1 : 0; round < rounds; ++round) {
    if (interrupted()) throw Error("interrupted");
    for (size_t c = 0; c < cases.size(); ++c) {
      const double seconds = cases[c]();
      if (round >= 0) times[c].push_back(seconds);
    }
  }
  return times;
}

std::vector<double> median_times(const TimedCases& cases, int rounds, bool warms_up) {
  const std::vector<Times> times = time_in_turns(cases, rounds, warms_up);
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

}  // namespace jitstager::apps
