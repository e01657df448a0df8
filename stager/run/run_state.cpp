#include "stager/run/run_state.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/lost_steps.hpp"
#include "stager/control/transforms.hpp"
#include "stager/features/auxiliary_datasets.hpp"
#include "stager/run/run_lock.hpp"
#include "stager/store/part_files.hpp"

namespace jitstager::stager {
namespace {

namespace fs = std::filesystem;

bool is_same_snippet(wire::Operator a, const wire::Operator& b) {
  a.file = b.file;
  return a == b;
}

/// Readers take a journal without the directory for what is live as a run that is over. So that
/// directory comes first, and is never replaced.
Path announce(const wire::RunDirectory& run) {
  if (!files::is_journal(run.journal())) fs::create_directory(run.live());
  return run.journal();
}

}  // namespace

RunState::RunState(const Path& out) : directory_(out), journal_(announce(directory_)) {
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
  inherited_ = histories_ = past.histories;
  superseded_ = past.superseded;
  rewound_ = past.rewound;
  for (const auto& [stream, steps] : past.steps) {
    if (steps.rbegin()->second.only_streamed) after_stored_[stream] = wire::after_last(steps);
  }
  for (const auto& [hash, source] : past.kernels) kernels_.insert(hash);
  removed_ = past.removed;
  for (const auto& [stream, steps] : removed_)
    after_stored_[stream] = std::max(after_stored_[stream], wire::after_last(steps));
  for (const auto& [stream, steps] : stored_steps())
    after_stored_[stream] = std::max(after_stored_[stream], wire::after_last(steps));
  next_steps_ = after_stored_;
  for (const auto& [stream, gaps] : past.gaps) {
    next_steps_[stream] = std::max(next_steps_[stream], wire::after_last(gaps));
    for (const auto& [step, gap] : gaps) gaps_.emplace(stream, step);
  }
  index_simulations(past);
  steps_stored_ = past.steps_of_last_launch;
  for (const Path& stale : posix::list_directory(directory_.live())) fs::remove_all(stale);
  fs::create_directory(directory_.live());
}

void RunState::index_simulations(const files::JournalContents& past) {
  for (const auto& [id, taps] : past.simulations) simulations_.add(id, taps);
  for (const auto& [stream, steps] : past.steps) {
    for (const auto& [step, summary] : steps) simulations_.note_stored(summary);
    last_timesteps_[stream] = steps.rbegin()->second.timestep;
  }
  if (simulations_.empty()) return;
  // A kill can come between a step's file and its line in the journal.
  for (const auto& [stream, steps] : stored_steps()) {
    for (const auto& [step, location] : steps) {
      if (past.steps.contains(stream) && past.steps.at(stream).contains(step)) continue;
      try {
        simulations_.note_stored(
            files::read_step_header(location, stream, step, files::no_datasets).summary);
      } catch (const Error& error) {
        warn(error.what());
      }
    }
  }
}

RunState::~RunState() {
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
  for (const std::string& stream : launch_.rewinds ? streams() : std::vector<std::string>())
    launch_.first_steps[stream] = next_step(stream);
  Json entry = launch_;
  for (const char* passing : {"out", "existing", "cook_time_limit", "launcher_pid"})
    entry.erase(passing);
  journal_.add_launch(entry);
  steps_stored_ = 0;
  resume_operators(previous);
  validator_.start_over();
}

void RunState::erase_run() {
  require_own_steps(directory_);
  for (const auto& [stream, steps] : directory_.step_files()) {
    for (const auto& [step, path] : steps) fs::remove(path);
  }
  erase_the_rest();
  journal_.clear();
  histories_.clear();
  next_steps_.clear();
  gaps_.clear();
  kernels_.clear();
  inherited_.clear();
  superseded_.clear();
  after_stored_.clear();
  removed_.clear();
  simulations_ = {};
  last_timesteps_.clear();
  launched_before_ = false;
}

void RunState::erase_the_rest() {
  const std::scoped_lock lock(mutex_);
  pack_.reset();
  for (const Path& path : {pack_index_of(directory_), pack_of(directory_)}) fs::remove(path);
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

void RunState::resume_operators(const Launch& previous) {
  histories_.erase("");
  for (const auto& [stream, history] : histories_) {
    const wire::Operator& op = launch_.operator_for(stream);
    if (is_same_snippet(previous.operator_for(stream), op)) continue;
    const uint32_t number = next_number(history);
    const wire::Version current = version_at(history, next_step(stream));
    wire::Version version{number, next_step(stream), op, {}, current.assigned};
    // As for `set`, what STEER has assigned to the other PARAMs stands.
    if (op.source != current.op.source) version.assigned = {{"", number}};
    for (const auto& [name, value] : op.parameters) {
      const auto& before = previous.operator_for(stream).parameters;
      if (!before.contains(name) || before.at(name) != value) version.assigned[name] = number;
    }
    record_version(stream, version);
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
  std::vector<std::string> names;
  for (const auto& [stream, history] : histories_) {
    if (!stream.empty()) names.push_back(stream);
  }
  return names;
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

// Not synced: these versions follow from the launch, which is.
void RunState::record_version(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) journal_.add_version(stream, version, posix::Durability::visible);
  histories_[stream].push_back(version);
}

wire::History& RunState::history_of(const std::string& stream) {
  if (histories_.contains(stream)) return histories_[stream];
  wire::History first{{1, 0, launch_.operator_for(stream)}};
  if (launch_.histories.contains(stream)) {
    first = launch_.histories[stream];
  } else if (histories_.contains("") && !launch_.operators.contains(stream)) {
    first = histories_[""];
  }
  for (const wire::Version& version : first) record_version(stream, version);
  return histories_[stream];
}

wire::History RunState::history(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  return history_of(stream);
}

wire::History RunState::versions_from(const std::string& stream, uint64_t step) {
  const std::scoped_lock lock(mutex_);
  return wire::versions_from(history_of(stream), step);
}

uint64_t RunState::next_step(const std::string& stream) const {
  uint64_t next = 0;
  // Steps that wait in a spill directory keep their numbers.
  for (const Path& spill : spill_directories())
    next = std::max(next, wire::after_last(wire::spill_files(spill)[stream]));
  const std::scoped_lock lock(mutex_);
  return next_steps_.contains(stream) ? std::max(next, next_steps_.at(stream)) : next;
}

void RunState::add_version(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) journal_.add_version(stream, version, posix::Durability::synced);
  const std::scoped_lock lock(mutex_);
  histories_[stream].push_back(version);
}

uint64_t RunState::after_last_stored(const std::string& stream) const {
  const std::scoped_lock lock(mutex_);
  return after_stored_.contains(stream) ? after_stored_.at(stream) : 0;
}

void RunState::reinstate_operators(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  const auto inherited = inherited_.extract(stream);
  if (inherited.empty()) return;
  const wire::History now = histories_.at(stream);
  for (size_t added = inherited.mapped().size(); added < now.size(); ++added) {
    wire::Version old = version_at(inherited.mapped(), now[added].first_step);
    old.first_step = now[added].first_step;
    record_version(stream, old);
    warn(
        fmt::format("the taps of '{}' have been running operator {}, so that stays; `jitstager "
                    "swap --to-version {}` changes it",
                    stream, old.number, now[added].number));
  }
}

std::string RunState::simulation_of(uint64_t tap) const {
  const std::scoped_lock lock(mutex_);
  return simulations_.simulation_of(tap);
}

std::optional<uint64_t> RunState::stored_as(uint64_t tap, uint64_t local_step) const {
  const std::scoped_lock lock(mutex_);
  return simulations_.stored_as(tap, local_step);
}

KnownSimulation RunState::describe_simulation(uint64_t tap) const {
  const std::scoped_lock lock(mutex_);
  return simulations_.describe(tap);
}

bool RunState::is_taken(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return locate(stream, step) || (removed_.contains(stream) && removed_.at(stream).contains(step));
}

uint64_t RunState::steps_stored() const {
  const std::scoped_lock lock(mutex_);
  return steps_stored_;
}

std::map<uint64_t, wire::Location> RunState::standing_steps(const std::string& stream,
                                                            uint64_t end) const {
  std::map<uint64_t, wire::Location> steps =
      end > 0 ? stored_steps()[stream] : std::map<uint64_t, wire::Location>();
  const std::scoped_lock lock(mutex_);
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
  const std::map<uint64_t, wire::Location> steps = standing_steps(stream, step);
  std::set<uint64_t> overtaken;
  int64_t later = INT64_MAX;
  for (auto file = steps.rbegin(); file != steps.rend(); ++file) {
    const int64_t then =
        files::read_step_header(file->second, stream, file->first, files::no_datasets)
            .info.timestep;
    // Before a reset of the timestep lies another part of the simulation.
    if (then < timestep || then > std::exchange(later, then)) break;
    overtaken.insert(file->first);
  }
  journal_.add_rewind(stream, timestep, overtaken);
  if (!overtaken.empty()) {
    warn(fmt::format("'{}' has gone back to timestep {}, which supersedes its steps {} to {}",
                     stream, timestep, *overtaken.begin(), *overtaken.rbegin()));
  }
  const std::scoped_lock lock(mutex_);
  superseded_[stream].merge(overtaken);
  rewound_.insert(stream);
  if (const std::string bonds = bonds_stream(stream);
      after_stored_.contains(bonds) && !histories_.contains(bonds)) {
    const std::set<uint64_t>& all = superseded_[bonds] = superseded_[stream];
    journal_.add_rewind(bonds, timestep, all);
  }
}

features::FeatureSet RunState::recall(const std::string& stream, uint64_t step) const {
  return stager::recall(standing_steps(stream, step), stream, step);
}

std::optional<files::StepHeader> RunState::validate(const StepMetadata& metadata,
                                                    const StepFeatures& step_features) {
  const files::StepSummary& summary = metadata.summary;
  std::unique_lock lock(mutex_);
  const wire::History& history = history_of(summary.stream);
  const wire::Version version =
      summary.spilled_as ? *std::ranges::find(history, summary.version, &wire::Version::number)
                         : version_at(history, summary.step);
  const std::string gap = validator_.judge(metadata, step_features, version);
  for (const auto& [hash, source] : metadata.kernels) {
    if (!source.empty() && kernels_.insert(hash).second) journal_.add_kernel(hash, source);
  }
  const bool has_tapped_bonds = histories_.contains(bonds_stream(summary.stream));
  lock.unlock();

  if (!gap.empty()) {
    note_gaps({{summary.stream, summary.step, summary.timestep, gap}});
    return std::nullopt;
  }
  files::StepHeader header = header_for(metadata, step_features, version, launch_);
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
  if (simulations_.contains(summary.simulation)) return;
  if (!rewinds_ && !summary.spilled_as && summary.step >= after_last_stored(summary.stream) &&
      last_timesteps_.contains(summary.stream)) {
    validator_.note_restart(summary, last_timesteps_[summary.stream]);
  }
  lock.unlock();
  journal_.add_simulation(summary.simulation, summary.stream, metadata.taps);
  lock.lock();
  simulations_.add(summary.simulation, metadata.taps);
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

void RunState::note_removal(const std::vector<files::StepSummary>& steps) {
  if (!steps.empty()) journal_.add_removal(steps);
  const std::scoped_lock lock(mutex_);
  for (const files::StepSummary& step : steps) removed_[step.stream][step.step] = step.timestep;
}

bool RunState::was_removed(const std::string& stream, uint64_t step, int64_t timestep) const {
  const std::scoped_lock lock(mutex_);
  return removed_.contains(stream) && removed_.at(stream).contains(step) &&
         removed_.at(stream).at(step) == timestep;
}

std::set<std::string> RunState::part_directories() const {
  const std::scoped_lock lock(mutex_);
  return part_directories_;
}

void RunState::sweep_parts() const {
  for (const std::string& parts : part_directories()) PartFiles(directory_).sweep(parts);
}

void RunState::note_stored(const files::StepSummary& summary) {
  {
    const std::scoped_lock lock(mutex_);
    if (summary.pack_offset)
      pack_->enter({summary.stream, summary.step, *summary.pack_offset, summary.bytes_stored});
    summary.derived_from.empty()
        ? validator_.note_transforms(summary, version_at(history_of(summary.stream), summary.step))
        : validator_.note_bonds(summary);
    simulations_.note_stored(summary);
    ++steps_stored_;
    if (summary.step >= after_last_stored(summary.stream))
      last_timesteps_[summary.stream] = summary.timestep;
    for (auto* ends : {&next_steps_, &after_stored_})
      (*ends)[summary.stream] = std::max((*ends)[summary.stream], summary.step + 1);
  }
  journal_.add_step(summary);
}

void RunState::note_gaps(const std::vector<files::Gap>& gaps) {
  for (const files::Gap& gap : gaps) {
    const std::scoped_lock lock(mutex_);
    next_steps_[gap.stream] = std::max(next_steps_[gap.stream], gap.step + 1);
    if (gaps_.contains({gap.stream, gap.step})) continue;
    journal_.add_gap(gap, posix::Durability::visible);
    gaps_.emplace(gap.stream, gap.step);
  }
  if (!gaps.empty()) journal_.sync();
}

int RunState::verdict() const {
  const std::scoped_lock lock(mutex_);
  return validator_.verdict(streams());
}

}  // namespace jitstager::stager
