#include "stager/pipeline/ledger.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <random>

#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/control/transforms.hpp"
#include "stager/pipeline/annex.hpp"
#include "stager/pipeline/custody.hpp"

namespace jitstager::stager {
namespace {

namespace fs = std::filesystem;

constexpr double writer_patience = 10;

bool holds_data(const wire::RunDirectory& run) {
  return std::ranges::any_of(posix::list_directory(run.root()), [&run](const Path& entry) {
    if (entry == run.journal()) {
      const files::JournalContents journal = files::read_journal(entry);
      return !journal.gaps.empty() || !journal.steps.empty();
    }
    return entry != run.live();
  });
}

bool is_same_snippet(wire::Operator a, const wire::Operator& b) {
  a.file = b.file;
  return a == b;
}

/// Throws UsageError for a file that only has a step's name.
void require_own_steps(const wire::RunDirectory& run) {
  files::JournalContents journal = files::read_journal(run.journal());
  for (const auto& [stream, steps] : run.step_files()) {
    for (const auto& [step, path] : steps) {
      try {
        if (!journal.steps[stream].contains(step))
          files::read_step_header({path}, stream, step, files::no_annex);
      } catch (const Error&) {
        throw UsageError(path.string() +
                         " is named like a step, but is none of this run's; move it away first");
      }
    }
  }
}

void wait_for_writers(const Path& out) {
  const posix::File directory(out, O_RDONLY | O_DIRECTORY);
  const double deadline = posix::steady_time() + writer_patience;
  while (::flock(directory.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (posix::steady_time() > deadline)
      throw UsageError("processes of another run are still writing in " + out.string());
    ::usleep(20000);
  }
}

}  // namespace

posix::File hold_directory(const Path& out) {
  posix::File directory(out, O_RDONLY | O_DIRECTORY);
  ::flock(directory.descriptor(), LOCK_SH);
  return directory;
}

void check_directory(const Launch& launch) {
  const wire::RunDirectory run(launch.out);
  Path existing = run.root();
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) throw UsageError(existing.string() + " is not a directory");
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    throw UsageError("cannot write in " + existing.string() + ": " + std::strerror(errno));
  }
  if (fs::exists(run.journal()) && fs::file_size(run.journal()) > 0 &&
      !files::is_journal(run.journal())) {
    throw UsageError(run.journal().string() + " exists, and is not the journal of a run");
  }
  if (launch.existing == Launch::Existing::refuse && holds_data(run)) {
    throw UsageError(
        fmt::format("{} already holds data; give {}--overwrite to replace the run in it",
                    launch.out, launch.application.is_null() ? "--append to add to it, or " : ""));
  }
}

Ledger::Ledger(const Path& out) : directory_(out), journal_(directory_.journal()) {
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
  fs::remove_all(directory_.live());
  fs::create_directory(directory_.live());
}

Ledger::~Ledger() {
  std::error_code ignored;
  fs::remove_all(directory_.live(), ignored);
}

void Ledger::start(Launch launch) {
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
  resume_operators(previous);
  saw_step_ = operator_fitted_ = transformed_ = refused_transforms_ = failed_ = false;
}

void Ledger::erase_run() {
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
  launched_before_ = false;
}

void Ledger::erase_the_rest() {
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

void Ledger::resume_operators(const Launch& previous) {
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

std::set<Path> Ledger::spill_directories() const {
  const std::scoped_lock lock(mutex_);
  std::set<Path> paths;
  for (const std::string& chosen : spill_directories_) paths.insert(directory_.spill(chosen));
  return paths;
}

std::vector<std::string> Ledger::streams() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [stream, history] : histories_) {
    if (!stream.empty()) names.push_back(stream);
  }
  return names;
}

std::vector<std::string> Ledger::streams_named(const std::string& name) const {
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
void Ledger::record_version(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) journal_.add_version(stream, version, posix::Durability::visible);
  histories_[stream].push_back(version);
}

wire::History& Ledger::history_of(const std::string& stream) {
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

wire::History Ledger::history(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  return history_of(stream);
}

wire::History Ledger::versions_from(const std::string& stream, uint64_t step) {
  const std::scoped_lock lock(mutex_);
  return wire::versions_from(history_of(stream), step);
}

uint64_t Ledger::next_step(const std::string& stream) const {
  uint64_t next = 0;
  // Steps that wait in a spill directory keep their numbers.
  for (const Path& spill : spill_directories())
    next = std::max(next, wire::after_last(wire::spill_files(spill)[stream]));
  const std::scoped_lock lock(mutex_);
  return next_steps_.contains(stream) ? std::max(next, next_steps_.at(stream)) : next;
}

void Ledger::add_version(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) journal_.add_version(stream, version, posix::Durability::synced);
  const std::scoped_lock lock(mutex_);
  histories_[stream].push_back(version);
}

uint64_t Ledger::after_last_stored(const std::string& stream) const {
  const std::scoped_lock lock(mutex_);
  return after_stored_.contains(stream) ? after_stored_.at(stream) : 0;
}

void Ledger::reinstate_operators(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  const auto inherited = inherited_.extract(stream);
  if (inherited.empty()) return;
  const wire::History now = histories_.at(stream);
  for (size_t added = inherited.mapped().size(); added < now.size(); ++added) {
    wire::Version old = version_at(inherited.mapped(), now[added].first_step);
    old.first_step = now[added].first_step;
    add_version(stream, old);
    warn(
        fmt::format("the taps of '{}' have been running operator {}, so that stays; `jitstager "
                    "swap --to-version {}` changes it",
                    stream, old.number, now[added].number));
  }
}

std::map<uint64_t, wire::Location> Ledger::standing_steps(const std::string& stream,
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

void Ledger::expect_restart(const std::string& stream, uint64_t step) {
  const std::scoped_lock lock(mutex_);
  if (!rewinds_) return;
  launch_.first_steps[stream] = step;
  rewound_.erase(stream);
}

bool Ledger::awaits_rewind(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return launch_.first_steps.contains(stream) && step >= launch_.first_steps.at(stream) &&
         !rewound_.contains(stream);
}

void Ledger::rewind(const std::string& stream, uint64_t step, int64_t timestep) {
  if (!awaits_rewind(stream, step)) return;
  const std::map<uint64_t, wire::Location> steps = standing_steps(stream, step);
  std::set<uint64_t> overtaken;
  int64_t later = INT64_MAX;
  for (auto file = steps.rbegin(); file != steps.rend(); ++file) {
    const int64_t then =
        files::read_step_header(file->second, stream, file->first, files::no_annex).info.timestep;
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

features::Briefing Ledger::recall(const std::string& stream, uint64_t step) const {
  return stager::recall(standing_steps(stream, step), stream, step);
}

void Ledger::warn_once(const std::string& topic, const std::string& message) {
  if (warned_.insert(topic).second) warn(message);
}

void Ledger::warn_of_arrays(const Tally& tally, const wire::Version& version,
                            const std::string& step) {
  const std::string topic = fmt::format("{} {} arrays ", tally.summary.stream, version.number);
  if (!tally.array_mismatch.empty())
    warn_once(topic + "mismatch",
              fmt::format("{} keeps an array as it came: {}", step, tally.array_mismatch));
  if (const wire::Faults& faults = tally.cell_faults; faults.count > 0) {
    warn_once(
        topic + "faults",
        fmt::format(
            "{}: a snippet faulted on {} cells, which hold NaN or 0; the first at line {}: {}",
            step, faults.count, faults.line, describe(faults.kind)));
  }
  std::vector<std::string> names;
  for (const auto& [name, declared] : tally.arrays) {
    names.push_back(name);
    for (const grid::Array& stored : declared.stored) names.push_back(stored.name);
  }
  for (const wire::Operator& op : version.op.arrays) {
    if (names.empty() || std::ranges::count(names, op.array) > 0) continue;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    warn_once(topic + op.array, fmt::format("{} has no array '{}'. {}", step, op.array,
                                            wire::suggest(op.array, names)));
  }
}

std::optional<files::StepHeader> Ledger::review(const Tally& tally, const Findings& findings) {
  const files::StepSummary& summary = tally.summary;
  const std::string step =
      fmt::format("step {} of '{}' (timestep {})", summary.step, summary.stream, summary.timestep);
  const std::string topic = fmt::format("{} {} ", summary.stream, summary.version);
  std::unique_lock lock(mutex_);
  const wire::History& history = history_of(summary.stream);
  const wire::Version version =
      summary.spilled_as ? *std::ranges::find(history, summary.version, &wire::Version::number)
                         : version_at(history, summary.step);
  saw_step_ = true;
  operator_fitted_ |= summary.mismatch.empty() && !version.op.is_empty() && !tally.schema.empty();
  std::map<std::string, grid::Array> arrays;
  std::string gap = tally.problem;
  for (const auto& [name, declared] : tally.arrays) {
    for (const grid::Array& stored : declared.stored) {
      if (!arrays.emplace(stored.name, stored).second && gap.empty())
        gap = fmt::format("a FIELD makes '{}', which is the name of another array", stored.name);
    }
  }
  warn_of_arrays(tally, version, step);
  if (!gap.empty()) {
    if (!tally.is_shed) failed_ = true;
    warn_once(
        topic + "problem",
        fmt::format("{} cannot be stored: {}. `jitstager ls` lists all such gaps", step, gap));
  } else if (!summary.mismatch.empty() && summary.records_in > 0) {
    warn_once(topic + summary.mismatch,
              fmt::format("{} is {}, as is any other that operator {} does not fit:\n{}", step,
                          launch_.skip_on_mismatch ? "skipped" : "stored unfiltered",
                          summary.version, summary.mismatch));
    if (launch_.skip_on_mismatch) gap = "skipped for a mismatch: " + summary.mismatch;
  }
  if (summary.faults.count > 0) {
    warn_once(
        topic + "faults",
        fmt::format(
            "{}: the snippet faulted on {} records, which are kept; the first at {} line {}: {}",
            step, summary.faults.count, version.op.file, summary.faults.line,
            describe(summary.faults.kind)));
  }
  if (findings.steer_faults.count > 0) {
    warn_once(topic + "steer",
              fmt::format("after {}: STEER faulted, and changed nothing; {} line {}: {}", step,
                          version.op.file, findings.steer_faults.line,
                          describe(findings.steer_faults.kind)));
  }
  for (const auto& [hash, source] : tally.kernels) {
    if (!source.empty() && kernels_.insert(hash).second) journal_.add_kernel(hash, source);
  }
  if (!tally.remark.empty()) warn_once(topic + "remark", step + ": " + tally.remark);
  for (const auto& [name, error] : launch_.storage.precision) {
    const auto column = find_column(tally.schema, name);
    if (column && is_float(tally.schema[*column].type)) continue;
    warn_once(
        summary.stream + " precision " + name,
        fmt::format("{} has no floating-point column '{}' for --precision to round", step, name));
  }
  const bool has_tapped_bonds = histories_.contains(bonds_stream(summary.stream));
  lock.unlock();

  if (!gap.empty()) {
    note_gap({summary.stream, summary.step, summary.timestep, gap});
    return std::nullopt;
  }

  files::StepHeader header{summary, tally.info, version, tally.schema, {}, launch_.storage};
  for (const auto& [name, array] : arrays) header.summary.arrays.push_back(array);
  header.summary.faults.append(tally.cell_faults);
  header.began = tally.began;
  header.interval_began = tally.interval_began;
  if (has_tapped_bonds && version.op.transforms.contains("bonds")) {
    header.summary.untransformed = fmt::format(
        "--bonds would make a stream '{}', and the run has one; `stage --from` takes a stored "
        "run's atoms alone",
        bonds_stream(summary.stream));
  }
  // No kernel ran on a step without records, and nothing in it is unfiltered.
  if (summary.records_in == 0) header.summary.mismatch.clear();
  if (header.summary.mismatch.empty()) header.summary.mismatch = tally.array_mismatch;
  if (header.summary.placement.empty())
    header.summary.placement = launch_.taps.placement == wire::Placement::stager ? "stager" : "tap";
  for (const auto& [hash, source] : tally.kernels) header.summary.kernels.push_back(hash);
  attach_annex(tally, findings, header);
  for (const files::Checksum& checksum : tally.checksums)
    header.checksums.push_back(checksum.value);
  return header;
}

uint64_t Ledger::claim_room(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!pack_) pack_.emplace(directory_);
  return pack_->claim(bytes);
}

wire::ByStep<wire::Location> Ledger::stored_steps() const {
  // Not our own catalogue, whose lock the main thread would then wait for while a directory is
  // listed.
  return wire::Catalogue(directory_, false).steps();
}

std::optional<wire::Location> Ledger::locate(const std::string& stream, uint64_t step) const {
  const std::scoped_lock lock(mutex_);
  return catalogue_->find(stream, step);
}

void Ledger::note_removal(const std::vector<files::StepSummary>& steps) {
  if (!steps.empty()) journal_.add_removal(steps);
  const std::scoped_lock lock(mutex_);
  for (const files::StepSummary& step : steps) removed_[step.stream][step.step] = step.timestep;
}

bool Ledger::was_removed(const std::string& stream, uint64_t step, int64_t timestep) const {
  const std::scoped_lock lock(mutex_);
  return removed_.contains(stream) && removed_.at(stream).contains(step) &&
         removed_.at(stream).at(step) == timestep;
}

std::set<std::string> Ledger::part_directories() const {
  const std::scoped_lock lock(mutex_);
  return part_directories_;
}

void Ledger::sweep_parts() const {
  for (const std::string& parts : part_directories()) Custodian(directory_).sweep(parts);
}

void Ledger::note_stored(const files::StepSummary& summary) {
  {
    const std::scoped_lock lock(mutex_);
    if (summary.pack_offset)
      pack_->enter({summary.stream, summary.step, *summary.pack_offset, summary.bytes_stored});
    if (summary.derived_from.empty()) note_transforms(summary);
    for (auto* ends : {&next_steps_, &after_stored_})
      (*ends)[summary.stream] = std::max((*ends)[summary.stream], summary.step + 1);
    if (!summary.derived_from.empty() && summary.faults.count > 0) {
      warn_once(
          fmt::format("{} {} faults", summary.stream, summary.version),
          fmt::format(
              "step {} of '{}': PAIR faulted on {} pairs, which are kept; the first at line {}: {}",
              summary.step, summary.stream, summary.faults.count, summary.faults.line,
              describe(summary.faults.kind)));
    }
  }
  journal_.add_step(summary);
}

void Ledger::note_transforms(const files::StepSummary& summary) {
  const bool has_transforms =
      !version_at(history_of(summary.stream), summary.step).op.transforms.empty();
  if (has_transforms && summary.records_out > 0)
    (summary.untransformed.empty() ? transformed_ : refused_transforms_) = true;
  if (summary.untransformed.empty()) return;
  warn_once(
      fmt::format("{} {} transforms", summary.stream, summary.version),
      fmt::format(
          "step {} of '{}' is left as it came, as is any other that the transforms refuse: {}",
          summary.step, summary.stream, summary.untransformed));
}

void Ledger::note_gap(const files::Gap& gap) {
  {
    const std::scoped_lock lock(mutex_);
    next_steps_[gap.stream] = std::max(next_steps_[gap.stream], gap.step + 1);
    if (!gaps_.emplace(gap.stream, gap.step).second) return;
  }
  journal_.add_gap(gap);
}

int Ledger::verdict() const {
  const std::scoped_lock lock(mutex_);
  if (failed_) return 1;
  if (refused_transforms_ && !transformed_) {
    print_error("the transforms refused every step");
    return 2;
  }
  const bool has_snippet = std::ranges::any_of(
      launch_.operators, [](const auto& entry) { return !entry.second.is_empty(); });
  if (saw_step_ && has_snippet && !operator_fitted_) {
    print_error(fmt::format("the operator never fitted any stream; the streams were: {}",
                            fmt::join(streams(), ", ")));
    return 2;
  }
  return 0;
}

}  // namespace jitstager::stager
