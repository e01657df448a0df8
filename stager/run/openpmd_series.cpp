#include "stager/run/openpmd_series.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/files/hdf5/step_writer.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"

namespace jitstager::stager {

Path OpenPmdSeries::file_of(int64_t timestep) const {
  return directory() / fmt::format("openpmd_{:06}.h5", timestep);
}

void OpenPmdSeries::expect(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  reached_.try_emplace(stream, INT64_MIN);
}

bool OpenPmdSeries::enter(const files::StepSummary& step) {
  if (!step.is_openpmd || !step.has_file() || step.pack_offset || step.timestep < 0) return false;
  iterations_[step.timestep][step.stream].insert(step.step);
  return true;
}

void OpenPmdSeries::recall(const files::StepSummary& step) {
  const std::scoped_lock lock(mutex_);
  if (!enter(step)) return;
  // A file that is not there has the earliest of times.
  std::error_code absent;
  if (last_write_time(file_of(step.timestep), absent) <
      last_write_time(run_.step_file(step.stream, step.step), absent))
    outdated_.insert(step.timestep);
}

void OpenPmdSeries::add(const files::StepSummary& step) {
  const std::scoped_lock lock(mutex_);
  const bool belongs = enter(step);
  if (belongs) outdated_.insert(step.timestep);
  if (step.derived_from.empty()) reached_[step.stream] = belongs ? step.timestep : INT64_MAX;
}

void OpenPmdSeries::forget(const std::string& stream, const std::set<uint64_t>& steps) {
  {
    const std::scoped_lock lock(mutex_);
    for (auto entry = iterations_.begin(); entry != iterations_.end();) {
      Steps& linked = entry->second;
      if (linked.contains(stream) && std::erase_if(linked[stream], [&steps](uint64_t step) {
                                       return steps.contains(step);
                                     }) > 0) {
        if (linked[stream].empty()) linked.erase(stream);
        ::unlink(file_of(entry->first).c_str());
        outdated_.insert(entry->first);
      }
      entry = linked.empty() ? iterations_.erase(entry) : std::next(entry);
    }
  }
  publish(false);
}

void OpenPmdSeries::write(int64_t timestep, const Steps& steps) const {
  std::vector<files::LinkedStep> linked;
  for (const auto& [stream, numbers] : steps) {
    const Path path = run_.step_file(stream, *numbers.rbegin());
    linked.push_back(
        {files::read_step_header({path}, stream, *numbers.rbegin(), files::no_datasets),
         ".." / path.filename()});
  }
  const Path unfinished = run_.live() / "iteration.part";
  files::write_linked_iteration(unfinished, linked);
  std::filesystem::create_directory(directory());
  std::filesystem::rename(unfinished, file_of(timestep));
}

void OpenPmdSeries::publish(bool all) {
  std::map<int64_t, Steps> due;
  {
    const std::scoped_lock lock(mutex_);
    int64_t reached = INT64_MAX;
    for (const auto& [stream, timestep] : reached_)
      reached = all ? reached : std::min(reached, timestep);
    while (!outdated_.empty() && *outdated_.begin() <= reached) {
      const int64_t timestep = outdated_.extract(outdated_.begin()).value();
      if (iterations_.contains(timestep)) due[timestep] = iterations_[timestep];
    }
  }
  for (const auto& [timestep, steps] : due) {
    try {
      write(timestep, steps);
    } catch (const std::exception& error) {
      if (std::exchange(has_warned_, true)) continue;
      warn(fmt::format("{} lacks iteration {}, which `jitstager recover` will add: {}",
                       directory().string(), timestep, error.what()));
    }
  }
}

void OpenPmdSeries::erase() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [timestep, steps] : iterations_) ::unlink(file_of(timestep).c_str());
  ::rmdir(directory().c_str());
  iterations_.clear();
  outdated_.clear();
}

}  // namespace jitstager::stager
