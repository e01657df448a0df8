#include "stager/store/part_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <regex>

#include "formats/files/journal.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::stager {
namespace {

namespace fs = std::filesystem;

constexpr const char* doomed = ".doomed";

/// Collective. Sends stager 0's steps to all stagers, with only the members that locate their
/// parts.
PartFiles::Steps broadcast_steps(Communicator& communicator, const PartFiles::Steps& steps) {
  using Entry = std::tuple<std::string, uint64_t, std::string, std::vector<uint32_t>>;
  std::vector<Entry> entries;
  entries.reserve(steps.size());
  for (const files::StepSummary& step : steps) {
    std::vector<uint32_t> stagers(step.parts.size());
    std::ranges::transform(step.parts, stagers.begin(), &files::Part::stager);
    entries.emplace_back(step.stream, step.step, step.part_directory, std::move(stagers));
  }
  PartFiles::Steps shared;
  for (const auto& [stream, step, directory, stagers] :
       communicator.broadcast(std::move(entries))) {
    shared.push_back({.stream = stream, .step = step, .part_directory = directory});
    for (const uint32_t stager : stagers) shared.back().parts.push_back({.stager = stager});
  }
  return shared;
}

/// Runs `work`. Returns the message of the exception that it throws, or "" if it succeeds.
std::string failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

/// A directory outside the run is named after the run's path. A run that has another path now may
/// be a copy, so the parts are not its to remove.
bool owns(const wire::RunDirectory& run, const Path& part_directory) {
  return part_directory.is_relative() ||
         part_directory.string().starts_with(
             run.own_spill_directory(part_directory.parent_path()).string());
}

}  // namespace

JITSTAGER_DEFINE_JSON(PartCensus, bytes, missing)

std::vector<std::pair<size_t, files::Part>> PartFiles::own_parts(const Communicator& communicator,
                                                                 const Steps& steps) const {
  std::vector<std::pair<size_t, files::Part>> own;
  for (size_t s = 0; s < steps.size(); ++s) {
    for (const files::Part& part : steps[s].parts) {
      if (part.stager % communicator.size() == communicator.rank()) own.emplace_back(s, part);
    }
  }
  return own;
}

std::vector<PartCensus> PartFiles::inspect(Communicator& communicator, const Steps& steps) const {
  const Steps shared = broadcast_steps(communicator, steps);
  std::vector<PartCensus> own(shared.size());
  for (const auto& [s, part] : own_parts(communicator, shared)) {
    std::error_code absent;
    const uint64_t bytes = fs::file_size(run_.root() / part_name(shared[s], part.stager), absent);
    if (absent) {
      own[s].missing.push_back(part.stager);
    } else {
      own[s].bytes += bytes;
    }
  }
  return communicator.reduce(std::move(own), [](auto& ours, const auto& theirs) {
    for (size_t s = 0; s < ours.size(); ++s) {
      ours[s].bytes += theirs[s].bytes;
      std::ranges::copy(theirs[s].missing, std::back_inserter(ours[s].missing));
    }
  });
}

void PartFiles::remove(Communicator& communicator, const Steps& steps,
                       const std::function<void()>& announce) const {
  const Steps shared = broadcast_steps(communicator, steps);
  std::vector<std::pair<size_t, Path>> renamed;
  std::string failure = failure_of([&] {
    for (const auto& [s, part] : own_parts(communicator, shared)) {
      if (!owns(run_, shared[s].part_directory)) continue;
      const Path path = run_.root() / part_name(shared[s], part.stager);
      if (!fs::is_directory(path.parent_path())) {
        throw Error(fmt::format("{} cannot be reached; ask stagers that run where the parts are",
                                path.string()));
      }
      if (!fs::exists(path)) continue;
      run_change_([&path] { fs::rename(path, path.string() + doomed); });
      renamed.emplace_back(s, path);
    }
  });
  failure = communicator.reduce(std::move(failure), keep_first);

  std::set<std::string> foreign;
  for (const files::StepSummary& step : steps) {
    if (!owns(run_, step.part_directory) && foreign.insert(step.part_directory).second)
      warn("the run has been moved or copied, so its parts stay in " + step.part_directory);
  }

  size_t removed = 0;
  if (communicator.leads() && failure.empty()) {
    failure = failure_of([&] {
      run_change_(announce);
      for (; removed < shared.size(); ++removed)
        run_change_(
            [&] { fs::remove(run_.step_file(shared[removed].stream, shared[removed].step)); });
    });
    keep_first(failure,
               failure_of([this] { posix::File(run_.root(), O_RDONLY | O_DIRECTORY).sync(); }));
  }
  removed = communicator.broadcast(removed);

  std::string later_failure;
  for (const auto& part : renamed) {
    const Path aside = part.second.string() + doomed;
    keep_first(later_failure, failure_of([&] {
                 run_change_([&] {
                   if (part.first < removed) {
                     fs::remove(aside);
                   } else {
                     fs::rename(aside, part.second);
                   }
                 });
               }));
  }
  later_failure = communicator.reduce(std::move(later_failure), keep_first);
  if (!communicator.leads() || (failure.empty() && later_failure.empty())) return;
  throw Error(
      fmt::format("{} of {} could be removed: {}{}", removed, counted(shared.size(), "step"),
                  failure.empty() ? later_failure : failure,
                  later_failure.empty() ? "" : "; `jitstager recover` puts the parts in order"));
}

void PartFiles::sweep(const std::string& part_directory) const {
  static const std::regex stager_name("[0-9]+");
  static const std::regex part_name("(.+_[0-9]{6,}\\.h5)(\\.doomed)?");
  if (!owns(run_, part_directory)) return;
  // Keep the parts of every step that the journal has not removed. The user may only have moved its
  // file away, and a part is the only copy of its rows.
  files::JournalContents journal = files::read_journal(run_.journal());
  std::set<Path> standing;
  for (const auto& [stream, steps] : journal.steps) {
    for (const auto& [step, summary] : steps) {
      if (!journal.removed[stream].contains(step)) standing.insert(run_.step_file(stream, step));
    }
  }
  // Stagers that share the directory all sweep it, so a file may have gone meanwhile.
  for (const Path& directory : posix::list_directory(run_.root() / part_directory)) {
    if (!std::regex_match(directory.filename().string(), stager_name)) continue;
    for (const Path& path : posix::list_directory(directory)) {
      const std::string name = path.filename();
      std::smatch match;
      if (!std::regex_match(name, match, part_name)) continue;
      if (const Path own = run_.root() / match.str(1);
          !standing.contains(own) && !fs::exists(own)) {
        ::unlink(path.c_str());
      } else if (match[2].matched) {
        ::rename(path.c_str(), (directory / match.str(1)).c_str());
      }
    }
  }
}

}  // namespace jitstager::stager
