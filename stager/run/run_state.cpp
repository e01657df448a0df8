#include "stager/run/run_state.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/lost_steps.hpp"
#include "formats/wire/run/spill_owner.hpp"
#include "stager/control/transforms.hpp"
#include "stager/features/auxiliary_datasets.hpp"
#include "stager/run/run_lock.hpp"
#include "stager/store/part_files.hpp"

namespace jitstager::stager {
namespace {

namespace fs = std::filesystem;

/// Returns the journal's path. Readers take a journal that has no `.live` directory beside it for a
/// run that is over, so that directory is made first, and is never replaced.
Path announce(const wire::RunDirectory& run) {
  if (!files::is_journal(run.journal())) fs::create_directory(run.live());
  return run.journal();
}

}  // namespace

RunState::RunState(const Path& out)
    : directory_(out),
      journal_(announce(directory_)),
      // These versions are not synced, because they follow from the launch, which is.
      operators_(launch_, [this](const std::string& stream, const wire::Version& version) {
        journal_.add_version(stream, version, posix::Durability::visible);
      }) {
  wait_for_writers(directory_.root());
  if (fs::exists(pack_of(directory_))) pack_.emplace(directory_);
  catalogue_.emplace(directory_, false);
  const files::JournalContents past = files::read_journal(directory_.journal());
  for (const Json& launch : past.launches) {
    launch_ = launch;
    spill_directories_.insert(launch_.taps.spill_directory);
    if (launch_.layout == Launch::Layout::per_stager)
      part_directories_.insert(launch_.part_directory);
    launched_before_ = true;
  }
  launch_.out = directory_.root();
  rewinds_ = launch_.rewinds;
  if (past.format_version < files::journal_format_version) journal_.add_format_version();
  operators_.load(past.histories);
  superseded_ = past.superseded;
  rewound_ = past.rewound;
  for (const auto& [hash, source] : past.kernels) kernels_.insert(hash);
  index_steps(past);
  steps_stored_ = past.steps_of_last_launch;
  for (const Path& stale : posix::list_directory(directory_.live())) fs::remove_all(stale);
  fs::create_directory(directory_.live());
}

void RunState::index_steps(const files::JournalContents& past) {
  for (const auto& [id, taps] : past.simulations) index_.add_simulation(id, taps);
  for (const auto& [stream, steps] : past.steps) {
    for (const auto& [step, summary] : steps) {
      index_.note_origin(summary);
      if (!summary.has_file()) index_.note_stored(stream, step);
      if (summary.only_journalled) note_journalled(summary);
    }
  }
  for (const auto& [stream, steps] : past.removed) {
    for (const auto& [step, timestep] : steps) {
      index_.note_removed(stream, step, timestep);
      journalled_[stream].erase(step);
    }
  }
  for (const auto& [stream, gaps] : past.gaps) {
    for (const auto& [step, gap] : gaps) index_.note_gap(stream, step);
  }
  for (const auto& [stream, steps] : stored_steps()) {
    for (const auto& [step, location] : steps) {
      index_.note_stored(stream, step);
      const bool stands = !superseded_[stream].contains(step);
      // A kill can come between a step's file and its line in the journal.
      const bool is_journalled =
          past.steps.contains(stream) && past.steps.at(stream).contains(step);
      if (is_journalled && stands) series_.recall(past.steps.at(stream).at(step));
      if (is_journalled || !index_.has_simulations()) continue;
      try {
        const files::StepSummary summary =
            files::read_step_header(location, stream, step, files::no_datasets).summary;
        index_.note_origin(summary);
        if (stands && !location.offset) series_.recall(summary);
      } catch (const Error& error) {
        warn(error.what());
      }
    }
  }
}

void RunState::note_journalled(const files::StepSummary& summary) {
  journalled_[summary.stream][summary.step] = {
      summary.timestep, summary.briefing,
      summary.has_side_file ? directory_.side_file(summary.stream, summary.step) : Path()};
}

RunState::~RunState() {
  series_.publish(true);
  std::error_code ignored;
  fs::remove_all(directory_.live(), ignored);
}

void RunState::start(Launch launch) {
  const std::scoped_lock lock(mutex_);
  spill_directories_.insert(launch.taps.spill_directory);
  if (launch.existing != Launch::Existing::append) erase_run();
  if (launched_before_ && !launch.has_operator()) launch.operators = launch_.operators;
  // An earlier run of the same name may have been moved, and still have its parts there.
  if (Path(launch.part_directory).is_absolute())
    launch.part_directory += fmt::format("-{:08x}", std::random_device()());
  const Launch previous = std::exchange(launch_, std::move(launch));
  if (launch_.layout == Launch::Layout::per_stager)
    part_directories_.insert(launch_.part_directory);
  rewinds_ = launch_.rewinds;
  rewound_.clear();
  if (launch_.rewinds) {
    for (const std::string& stream : streams()) launch_.first_steps[stream] = next_step(stream);
  }
  Json entry = launch_;
  for (const char* passing : {"out", "existing", "cook_time_limit", "launcher_pid", "on_alert"})
    entry.erase(passing);
  journal_.add_launch(entry);
  steps_stored_ = 0;
  operators_.begin_launch(previous, std::bind_front(&RunState::next_step, this));
  validator_.start_over();
}

void RunState::erase_run() {
  require_own_steps(directory_);
  for (const auto& [stream, steps] : directory_.step_files()) {
    for (const auto& [step, path] : steps) fs::remove(path);
  }
  erase_the_rest();
  journal_.clear();
  operators_.load({});
  index_ = {};
  journalled_.clear();
  kernels_.clear();
  superseded_.clear();
  launched_before_ = false;
}

void RunState::erase_the_rest() {
  const std::scoped_lock lock(mutex_);
  series_.erase();
  pack_.reset();
  // Only the names that we give are removed, in case the user has a folder of the same name.
  for (const Path& stream : posix::list_directory(directory_.side_files())) {
    for (const Path& file :
         fs::is_directory(stream) ? posix::list_directory(stream) : std::vector<Path>()) {
      if (to_number<uint64_t>(file.filename().string())) fs::remove(file);
    }
    ::rmdir(stream.c_str());
  }
  ::rmdir(directory_.side_files().c_str());
  for (const Path& path :
       {pack_index_of(directory_), pack_of(directory_), directory_.alert_output()})
    fs::remove(path);
  catalogue_.emplace(directory_, false);
  std::vector<files::StepSummary> in_parts;
  for (const auto& [stream, steps] : files::read_journal(directory_.journal()).steps) {
    for (const auto& [step, summary] : steps) {
      if (!summary.parts.empty()) in_parts.push_back({stream, step, summary.timestep});
    }
  }
  if (!in_parts.empty()) journal_.add_removal(in_parts);
  sweep_parts();
  for (const std::string& parts : part_directories_) {
    for (const Path& own : posix::list_directory(directory_.root() / parts)) ::rmdir(own.c_str());
    ::rmdir((directory_.root() / parts).c_str());
  }
  for (const wire::LostSteps& lost : wire::LostSteps::find(directory_))
    fs::remove(lost.path(directory_));
  for (const Path& spill : spill_directories()) {
    for (const auto& [stream, steps] : wire::spill_files(spill)) {
      for (const auto& [step, ranks] : steps) {
        for (const auto& [rank, path] : ranks) fs::remove(path);
      }
    }
    for (const Path& path : wire::displaced_spill_files(spill)) fs::remove(path);
    wire::tidy_spill_directory(spill);
  }
}

std::set<Path> RunState::spill_directories() const {
  const std::scoped_lock lock(mutex_);
  std::set<Path> paths;
  for (const std::string& chosen : spill_directories_) paths.insert(directory_.spill(chosen));
  return paths;
}

std::vector<std::string> RunState::streams() const {
  const std::scoped_lock lock(mutex_);
  return operators_.streams();
}

std::vector<std::string> RunState::streams_named(const std::string& name) const {
  std::vector<std::string> names = streams();
  if (name.empty()) return names;
  wire::check_stream_name(name);
  if (!names.empty() && std::ranges::count(names, name) == 0) {
    throw UsageError(
        fmt::format("the run has no stream '{}'. {}", name, wire::suggest(name, names)));
  }
  return {name};
}

wire::History RunState::history(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  return operators_.of(stream);
}

Booking RunState::plan_change(const std::map<std::string, wire::Version>& versions,
                              const std::map<std::string, uint64_t>& fences,
                              std::optional<uint64_t> at_step) {
  std::map<std::string, uint64_t> earliest = fences;
  for (const auto& [stream, version] : versions) {
    if (!earliest.contains(stream)) earliest[stream] = next_step(stream);
  }
  const std::scoped_lock lock(mutex_);
  return operators_.plan(versions, at_step,
                         [&](const std::string& stream) { return earliest.at(stream); });
}

void RunState::add_version(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) journal_.add_version(stream, version, posix::Durability::synced);
  const std::scoped_lock lock(mutex_);
  operators_.add(stream, version);
}

SpillState RunState::spill_state(const std::string& stream) const {
  SpillState state;
  for (const Path& spill : spill_directories()) {
    state.end = std::max(state.end, wire::after_last(wire::spill_files(spill)[stream]));
    state.live_first_step = std::max(state.live_first_step, wire::SpillOwner::find(spill, stream));
  }
  return state;
}

uint64_t RunState::next_step(const std::string& stream) const {
  const SpillState spills = spill_state(stream);
  const std::scoped_lock lock(mutex_);
  return index_.next_step(stream, spills);
}

ResumePoint RunState::open_stream(const wire::Hello& hello, bool is_first_session,
                                  bool is_awaited) {
  series_.expect(hello.stream);
  const SpillState spills = hello.resume_step ? SpillState() : spill_state(hello.stream);
  const std::scoped_lock lock(mutex_);
  ResumePoint start = index_.resume_point(hello, spills);
  if (start.is_resumed && !hello.opens_alone && is_first_session) {
    for (const std::string& warning : operators_.reinstate(hello.stream)) warn(warning);
  }
  if (start.is_restart && (is_awaited || start.is_resumed))
    expect_restart(hello.stream, start.first_step);
  return start;
}

bool RunState::is_taken(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return locate(stream, step) || find_journalled(stream, step) || index_.removed(stream, step);
}

std::optional<JournalledStep> RunState::find_journalled(const std::string& stream,
                                                        uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  if (!journalled_.contains(stream) || !journalled_.at(stream).contains(step)) return std::nullopt;
  return journalled_.at(stream).at(step);
}

Json RunState::alerts() const {
  const std::scoped_lock lock(mutex_);
  return alerts_.describe();
}

uint64_t RunState::steps_stored() const {
  const std::scoped_lock lock(mutex_);
  return steps_stored_;
}

EarlierSteps RunState::standing_steps(const std::string& stream, uint64_t end) const {
  if (end == 0) return {};
  const std::map<uint64_t, wire::Location> in_files = stored_steps()[stream];
  EarlierSteps steps(in_files.begin(), in_files.end());
  const std::scoped_lock lock(mutex_);
  if (journalled_.contains(stream))
    steps.insert(journalled_.at(stream).begin(), journalled_.at(stream).end());
  std::erase_if(steps, [&](const auto& step) {
    return step.first >= end ||
           (superseded_.contains(stream) && superseded_.at(stream).contains(step.first));
  });
  return steps;
}

void RunState::expect_restart(const std::string& stream, uint64_t step) {
  const std::scoped_lock lock(mutex_);
  if (!rewinds_) return;
  launch_.first_steps[stream] = step;
  rewound_.erase(stream);
}

bool RunState::awaits_rewind(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return launch_.first_steps.contains(stream) && step >= launch_.first_steps.at(stream) &&
         !rewound_.contains(stream);
}

void RunState::rewind(const std::string& stream, uint64_t step, int64_t timestep) {
  if (!awaits_rewind(stream, step)) return;
  const EarlierSteps steps = standing_steps(stream, step);
  std::set<uint64_t> overtaken;
  int64_t later = INT64_MAX;
  for (auto file = steps.rbegin(); file != steps.rend(); ++file) {
    const auto* location = std::get_if<wire::Location>(&file->second);
    const int64_t then =
        location != nullptr
            ? files::read_step_header(*location, stream, file->first, files::no_datasets)
                  .info.timestep
            : std::get<JournalledStep>(file->second).timestep;
    // Before a reset of the timestep lies another part of the simulation.
    if (then < timestep || then > std::exchange(later, then)) break;
    overtaken.insert(file->first);
  }
  series_.forget(stream, overtaken);
  series_.forget(bonds_stream(stream), overtaken);
  journal_.add_rewind(stream, timestep, overtaken);
  if (!overtaken.empty()) {
    warn(fmt::format("'{}' has gone back to timestep {}, which supersedes its steps {} to {}",
                     stream, timestep, *overtaken.begin(), *overtaken.rbegin()));
  }
  const std::scoped_lock lock(mutex_);
  superseded_[stream].merge(overtaken);
  rewound_.insert(stream);
  if (const std::string bonds = bonds_stream(stream);
      index_.after_last_stored(bonds) > 0 && !operators_.contains(bonds)) {
    const std::set<uint64_t>& all = superseded_[bonds] = superseded_[stream];
    journal_.add_rewind(bonds, timestep, all);
  }
}

features::FeatureSet RunState::recall(const std::string& stream, uint64_t step) const {
  features::FeatureSet feature_set = stager::recall(standing_steps(stream, step), stream, step);
  if (!feature_set.remembered_since) return feature_set;
  std::vector<Path> side_files;
  for (uint64_t earlier = *feature_set.remembered_since; earlier < step; ++earlier) {
    const Path path = directory_.side_file(stream, earlier);
    if (!fs::exists(path) || !is_taken(stream, earlier)) continue;
    const std::scoped_lock lock(mutex_);
    if (!superseded_.contains(stream) || !superseded_.at(stream).contains(earlier))
      side_files.push_back(path);
  }
  feature_set.remembered = recall_remembered(side_files);
  return feature_set;
}

std::optional<files::StepHeader> RunState::validate(const StepMetadata& metadata,
                                                    const StepFeatures& step_features) {
  const files::StepSummary& summary = metadata.summary;
  std::unique_lock lock(mutex_);
  const wire::History& history = operators_.of(summary.stream);
  const wire::Version version =
      summary.spilled_as
          ? *std::ranges::find(history, summary.version, &wire::Version::number)
          : operators_.note_cooked(summary.stream, summary.step, summary.timestep, summary.version);
  const std::string gap = validator_.judge(metadata, step_features, version);
  for (const auto& [hash, source] : metadata.kernels) {
    if (!source.empty() && kernels_.insert(hash).second) journal_.add_kernel(hash, source);
  }
  const bool has_tapped_bonds = operators_.contains(bonds_stream(summary.stream));
  lock.unlock();

  if (!gap.empty()) {
    note_gaps({{summary.stream, summary.step, summary.timestep, gap}});
    return std::nullopt;
  }
  files::StepHeader header = header_for(metadata, step_features, version, launch_);
  // This comes before storing, which may be slow or fail.
  lock.lock();
  alerts_.note(header.summary, launch_);
  lock.unlock();
  if (!metadata.taps.empty()) identify(metadata, header.summary);
  if (has_tapped_bonds && version.op.transforms.contains("bonds")) {
    header.summary.untransformed = fmt::format(
        "--bonds would make a stream '{}', and the run has one; `stage --from` takes a stored "
        "run's atoms alone",
        bonds_stream(summary.stream));
  }
  return header;
}

void RunState::identify(const StepMetadata& metadata, files::StepSummary& summary) {
  summary.simulation = simulation_id(metadata.taps);
  std::unique_lock lock(mutex_);
  if (index_.has_simulation(summary.simulation)) return;
  const std::optional<int64_t> last_timestep = index_.last_timestep(summary.stream);
  if (last_timestep && !rewinds_ && !summary.spilled_as &&
      summary.step >= index_.after_last_stored(summary.stream))
    StepValidator::note_restart(summary, *last_timestep);
  lock.unlock();
  journal_.add_simulation(summary.simulation, summary.stream, metadata.taps);
  lock.lock();
  index_.add_simulation(summary.simulation, metadata.taps);
}

uint64_t RunState::claim_room(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (!pack_) {
    // Opening a pack syncs it, and the thread that sends heartbeats must not wait for that.
    lock.unlock();
    PackSpace opened(directory_);
    lock.lock();
    pack_.emplace(std::move(opened));
  }
  return pack_->claim(bytes);
}

wire::ByStep<wire::Location> RunState::stored_steps() const {
  // Not our own catalogue, whose lock the main thread would then wait for while a directory is
  // listed.
  return wire::Catalogue(directory_, false).steps();
}

std::optional<wire::Location> RunState::locate(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return catalogue_->find(stream, step);
}

void RunState::note_removal(const std::vector<files::StepSummary>& steps, bool is_trim) {
  std::map<std::string, std::set<uint64_t>> going;
  for (const files::StepSummary& step : steps) going[step.stream].insert(step.step);
  for (const auto& [stream, numbers] : going) series_.forget(stream, numbers);
  if (!steps.empty()) journal_.add_removal(steps, is_trim);
  const std::scoped_lock lock(mutex_);
  for (const files::StepSummary& step : steps) {
    index_.note_removed(step.stream, step.step, step.timestep);
    journalled_[step.stream].erase(step.step);
  }
}

std::set<std::string> RunState::part_directories() const {
  const std::scoped_lock lock(mutex_);
  return part_directories_;
}

void RunState::sweep_parts() const {
  for (const std::string& parts : part_directories()) PartFiles(directory_).sweep(parts);
}

void RunState::note_stored(const files::StepSummary& summary) {
  // Such a step is stored only once its line is.
  if (summary.only_journalled) journal_.add_step(summary);
  {
    const std::scoped_lock lock(mutex_);
    if (summary.only_journalled) note_journalled(summary);
    if (summary.pack_offset)
      pack_->enter({summary.stream, summary.step, *summary.pack_offset, summary.bytes_stored});
    if (summary.derived_from.empty()) {
      validator_.note_transforms(summary, version_at(operators_.of(summary.stream), summary.step));
    } else {
      validator_.note_bonds(summary);
    }
    index_.note_origin(summary);
    index_.note_stored(summary.stream, summary.step);
    ++steps_stored_;
  }
  if (!summary.only_journalled) journal_.add_step(summary);
  series_.add(summary);
  series_.publish(false);
}

void RunState::note_gaps(const std::vector<files::Gap>& gaps) {
  for (const files::Gap& gap : gaps) {
    const std::scoped_lock lock(mutex_);
    if (index_.has_gap(gap.stream, gap.step)) continue;
    journal_.add_gap(gap, posix::Durability::visible);
    index_.note_gap(gap.stream, gap.step);
  }
  if (!gaps.empty()) journal_.sync();
}

int RunState::exit_status() const {
  const std::scoped_lock lock(mutex_);
  alerts_.print_repeats();
  return validator_.exit_status(streams());
}

}  // namespace jitstager::stager
