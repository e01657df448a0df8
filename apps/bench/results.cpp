#include "apps/bench/results.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "apps/tools/mpi_job.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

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

Rows run_parts(const Options& options,
               const std::vector<std::pair<std::string, std::function<Rows()>>>& parts) {
  std::vector<std::string> names(parts.size());
  std::ranges::transform(parts, names.begin(), [](const auto& part) { return part.first; });
  for (const std::string& name : options.only) {
    if (std::ranges::count(names, name) == 0)
      throw UsageError("there is no part '" + name + "'. " + wire::suggest(name, names));
  }
  Rows rows;
  for (const auto& [name, measure] : parts) {
    if (options.only.empty() || std::ranges::count(options.only, name) > 0)
      std::ranges::move(measure(), std::back_inserter(rows));
  }
  return rows;
}

double time_of(const std::function<void()>& work) {
  const double start = posix::steady_time();
  work();
  return posix::steady_time() - start;
}

std::vector<Times> time_in_turns(const Contenders& contenders, int rounds, bool warms_up) {
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = warms_up ? -1 : 0; round < rounds; ++round) {
    if (interrupted()) throw Error("interrupted");
    for (size_t c = 0; c < contenders.size(); ++c) {
      const double seconds = contenders[c]();
      if (round >= 0) times[c].push_back(seconds);
    }
  }
  return times;
}

std::vector<double> race(const Contenders& contenders, int rounds, bool warms_up) {
  const std::vector<Times> times = time_in_turns(contenders, rounds, warms_up);
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

double memory_of(int process) {
  const std::string status = posix::read_file("/proc/" + std::to_string(process) + "/status");
  const auto kibibytes = [&status](const std::string& key) {
    return std::stod(status.substr(status.find(key) + key.size()));
  };
  return (kibibytes("RssAnon:") + kibibytes("RssShmem:")) / 1024;
}

std::string python_program() {
  const char* chosen = std::getenv("JITSTAGER_PYTHON");
  return chosen != nullptr ? chosen : "python3";
}

double time_python(std::string_view script, std::vector<std::string> arguments) {
  const std::string python = python_program();
  if (!posix::find_program(python)) return 0;
  const ScratchDirectory scratch;
  const posix::File output(scratch.path() / "answer", O_WRONLY | O_CREAT);
  arguments.insert(arguments.begin(), {python, "-c", std::string(script)});
  posix::Child child(
      {.arguments = arguments, .descriptors = {{STDOUT_FILENO, output.descriptor()}}});
  return child.wait() == 0 ? std::stod(posix::read_file(output.name())) : 0;
}

double run_jitstager(std::vector<std::string> arguments, const std::string& output,
                     const std::string& errors) {
  arguments.insert(arguments.begin(), posix::installed_path("bin/jitstager"));
  const posix::File file(Path(output), O_WRONLY | O_CREAT | O_TRUNC);
  posix::Command command{.arguments = arguments,
                         .descriptors = {{STDOUT_FILENO, file.descriptor()}}};
  const posix::File log =
      errors.empty() ? posix::File() : posix::File(Path(errors), O_WRONLY | O_APPEND);
  if (log) command.descriptors[STDERR_FILENO] = log.descriptor();
  posix::Child child(command);
  if (child.wait() != 0)
    throw Error("`jitstager " + arguments[1] + "` failed" +
                (log ? ":\n" + posix::read_file(errors) : ""));
  return static_cast<double>(child.peak_memory()) / (1 << 20);
}

}  // namespace jitstager::apps
