#include "apps/tools/stored/stored_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/cli/printing.hpp"
#include "apps/cli/values.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/lost_steps.hpp"
#include "stager/control/launch.hpp"

namespace jitstager::apps {

void StoredRun::find_spilled(const files::JournalContents& journal) {
  std::set<Path> places{directory.spill("")};
  for (const Json& launch : journal.launches)
    places.insert(directory.spill(launch.get<stager::Launch>().taps.spill_directory));
  for (const Path& place : places) {
    std::set<std::string> displaced;
    for (const Path& path : wire::displaced_spill_files(place)) {
      displaced.insert(spill_files.emplace_back(path).stem().stem());
    }
    spilled_steps += displaced.size();
    for (const auto& [stream, spilled] : wire::spill_files(place)) {
      for (const auto& [step, ranks] : spilled) {
        // Several simulations may have spilled a step with this number.
        spilled_steps += ranks.count(ranks.begin()->first);
        for (const auto& [rank, path] : ranks) spill_files.push_back(path);
      }
    }
  }
}

StoredRun::StoredRun(const InputOptions& options, const std::string& only_stream, Scope scope)
    : directory(options.paths.at(0)) {
  const Selection selection(options);
  // `recover` moves these into the journal, so they are looked for before that is read.
  const std::vector<wire::LostSteps> lost_steps = wire::LostSteps::find(directory);
  // The journal is read first, so that in a live run each of its steps has a file by now.
  files::JournalContents journal = files::read_journal(directory.journal());
  locations = wire::Catalogue(directory).steps();
  wire::ByStep<wire::Location>& paths = locations;
  // A live run may have removed steps meanwhile. It journals a removal first, so read those again.
  if (std::filesystem::exists(directory.live()))
    journal.removed = files::read_journal(directory.journal()).removed;
  bool hides_losses = false;
  for (const wire::LostSteps& lost : lost_steps) {
    for (uint64_t i = 0; i < lost.count; ++i) {
      const uint64_t step = lost.first_step + i;
      journal.gaps[lost.stream][step] = {lost.stream, step, lost.timestep(i),
                                         wire::LostSteps::reason};
      hides_losses |= paths.contains(lost.stream) && paths.at(lost.stream).contains(step);
    }
  }
  if (hides_losses) {
    warn(
        "a tap has dropped steps whose numbers stored steps have. `jitstager recover` will list "
        "them as gaps if they were another simulation's");
  }
  kernels = std::move(journal.kernels);
  superseded = std::move(journal.superseded);
  find_spilled(journal);
  if (paths.empty() && spilled_steps == 0 && !std::filesystem::exists(directory.journal())) {
    throw UsageError("there is no run at " + options.paths[0]);
  }
  if (journal.damaged_lines > 0) {
    damage.push_back(fmt::format("{} lines of the journal are damaged", journal.damaged_lines));
    if (scope != Scope::everything) warn(damage.back());
  }
  for (const auto& [stream, history] : journal.histories) paths[stream];
  for (const auto& [stream, known] : journal.steps) paths[stream];
  for (const auto& [stream, gaps] : journal.gaps) paths[stream];
  if (!only_stream.empty() && !paths.contains(only_stream)) {
    std::vector<std::string> names;
    names.reserve(paths.size());
    for (const auto& [stream, files] : paths) names.push_back(stream);
    throw UsageError(fmt::format("the run has no stream '{}'. {}", only_stream,
                                 wire::suggest(only_stream, names)));
  }

  for (const auto& [stream, files] : paths) {
    if (!only_stream.empty() && stream != only_stream) continue;
    if (journal.histories.contains(stream)) histories[stream] = journal.histories[stream];
    // The files say what is stored. The journal adds timings, and a kill can leave it a step
    // behind.
    std::map<uint64_t, files::StepSummary>& known = journal.steps[stream];
    for (const auto& [step, location] : files) {
      if (!selection.has_step(step)) continue;
      files::StepSummary summary;
      try {
        summary = known.contains(step)
                      ? known[step]
                      : files::read_step_header(location, stream, step, files::no_datasets).summary;
      } catch (const Error& error) {
        if (scope != Scope::everything) throw;
        damage.emplace_back(error.what());
        continue;
      }
      if (is_superseded(summary) && scope != Scope::everything && !options.superseded) continue;
      if (summary.bytes_stored == 0)
        summary.bytes_stored = std::filesystem::file_size(location.path);
      summary.pack_offset = location.offset;
      if (selection.has(step, summary.timestep)) steps.push_back(std::move(summary));
    }
    std::map<uint64_t, files::Gap>& absent = journal.gaps[stream];
    for (const auto& [step, summary] : known) {
      const bool is_removed = journal.removed[stream].contains(step);
      if (is_removed || !summary.has_file()) {
        if (is_removed || summary.only_journalled) absent.erase(step);
        const bool is_in_scope = is_removed ? scope == Scope::measured &&
                                                  journal.trimmed[stream].contains(step) &&
                                                  !files.contains(step)
                                 : scope == Scope::everything ? summary.only_journalled
                                                              : scope != Scope::standing;
        if (is_in_scope && selection.has(step, summary.timestep) &&
            (!is_superseded(summary) || scope == Scope::everything || options.superseded))
          steps.push_back(summary);
        continue;
      }
      absent[step] = {stream, step, summary.timestep, "it was stored, but its file is gone"};
      if (files.contains(step) || !selection.has(step, summary.timestep)) continue;
      damage.push_back(summary.pack_offset
                           ? fmt::format("step {} of '{}' was stored in {}, but is gone or damaged",
                                         step, stream, pack_of(directory).string())
                           : directory.step_file(stream, step).string() +
                                 " was stored, but is gone");
    }
    for (const auto& [step, gap] : absent) {
      if (!files.contains(step) && selection.has(step, gap.timestep)) gaps.push_back(gap);
    }
  }
  std::ranges::sort(
      steps, {}, [](const files::StepSummary& step) { return std::tie(step.stream, step.step); });
}

std::string summarise(const StoredRun& run) {
  std::map<std::string, std::array<uint64_t, 3>> totals;
  std::map<std::string, size_t> arrays;
  std::map<std::string, std::set<std::string>> measures;
  for (const files::StepSummary& step : run.steps) {
    arrays[step.stream] = std::max(arrays[step.stream], step.arrays.size());
    auto& [steps, in, out] = totals[step.stream];
    for (const files::SeriesValue& series : step.series) measures[step.stream].insert(series.name);
    for (const auto& [name, axes] : step.profiles) measures[step.stream].insert(name);
    ++steps;
    in += step.records_in;
    out += step.records_out;
  }
  std::string text;
  for (const auto& [stream, total] : totals) {
    const auto [steps, in, out] = total;
    text += fmt::format("{}: {}", stream, counted(steps, "step"));
    if (in > 0 || arrays[stream] == 0)
      text += fmt::format(", kept {} of {} records ({})", out, in, format_share(out, in));
    if (!measures[stream].empty())
      text += fmt::format(", measured {}", fmt::join(measures[stream], ", "));
    text +=
        arrays[stream] > 0 ? fmt::format(", with {}\n", counted(arrays[stream], "array")) : "\n";
  }
  return text;
}

}  // namespace jitstager::apps
