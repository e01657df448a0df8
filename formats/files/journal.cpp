#include "formats/files/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/wire/run/journal_lines.hpp"

namespace jitstager::files {
namespace {

void take_entry(const std::string& kind, const Json& entry, JournalContents& contents) {
  if (kind == "journal" && entry.at("format_version") > journal_format_version) {
    throw Error("the journal's format version, " + to_text(entry["format_version"]) +
                ", needs a newer JITStager");
  }
  if (kind == "journal") contents.format_version = entry.at("format_version");
  if (kind == "kernel") contents.kernels[entry.at("hash")] = entry.at("source");
  if (kind == "launch") {
    contents.launches.push_back(entry);
    contents.rewound.clear();
    contents.steps_of_last_launch = 0;
  }
  if (kind == "simulation") {
    std::vector<uint64_t>& taps = contents.simulations[entry.at("id")] = {};
    for (const std::string tap : entry.at("taps")) taps.push_back(std::stoull(tap, nullptr, 16));
  }
  if (kind == "step") ++contents.steps_of_last_launch;
  if (kind == "rewind") {
    contents.superseded[entry.at("stream")].merge(entry.at("superseded").get<std::set<uint64_t>>());
    contents.rewound.insert(entry.at("stream"));
  }
  if (kind == "operator")
    wire::add_version(contents.histories[entry.at("stream")], entry.at("version"));
  if (kind == "step") contents.steps[entry.at("stream")][entry.at("step")] = entry;
  for (const Json& step : kind == "removal" ? entry : Json::array()) {
    contents.removed[step.at("stream")][step.at("step")] = step.at("timestep");
    if (step.contains("trimmed"))
      contents.trimmed[step.at("stream")].insert(step.at("step").get<uint64_t>());
  }
  if (kind == "gap") contents.gaps[entry.at("stream")][entry.at("step")] = entry;
}

/// A long run may be nothing but such steps. So their lines leave out the keys that have their
/// default values, and give times to the microsecond.
Json short_entry(const StepSummary& step) {
  static const Json defaults = StepSummary();
  Json entry = step;
  for (const auto& [key, value] : defaults.items()) {
    if (key != "step" && entry.at(key) == value) entry.erase(key);
  }
  for (Json& seconds : entry["timing"]) {
    if (seconds.is_number()) seconds = std::round(seconds.get<double>() * 1e6) / 1e6;
  }
  return entry;
}

bool ends_inside_a_line(const posix::File& file) {
  char last = '\n';
  if (file.size() > 0) file.read_at(file.size() - 1, &last, 1);
  return last != '\n';
}

}  // namespace

bool is_journal(const Path& path) {
  return std::filesystem::is_regular_file(path) &&
         posix::read_file(path, 64).find(R"( {"journal":)") != std::string::npos;
}

JournalContents read_journal(const Path& path) {
  JournalContents contents;
  contents.damaged_lines =
      wire::read_journal_lines(path, [&contents](const std::string& kind, const Json& entry) {
        take_entry(kind, entry, contents);
      });
  return contents;
}

Journal::Journal(const Path& path) : file_(path, O_RDWR | O_CREAT | O_APPEND) {
  // Some parallel file systems have no locks; there the user must keep runs apart.
  if (posix::is_flocked(path) || try_lock(file_, posix::LockKind::exclusive, owner_lock) ==
                                     posix::LockResult::held_by_another) {
    throw UsageError("another run is using " + path.parent_path().string());
  }
  if (file_.size() == 0) clear();
}

bool Journal::is_owned(const Path& path) {
  return posix::is_locked(path, owner_lock) || posix::is_flocked(path);
}

void Journal::clear() {
  if (::ftruncate(file_.descriptor(), 0) != 0) throw_errno("cannot empty " + file_.name());
  ends_a_line_ = true;
  add_format_version();
}

void Journal::add_format_version() {
  // By the first line, a tap that comes back can tell whether the run has been overwritten.
  append("journal", {{"format_version", journal_format_version}, {"id", std::random_device()()}},
         posix::Durability::visible);
}

void Journal::add_kernel(const std::string& hash, const std::string& source) {
  append("kernel", {{"hash", hash}, {"source", source}}, posix::Durability::visible);
}

void Journal::add_launch(const Json& launch) {
  append("launch", launch, posix::Durability::synced);
}

void Journal::add_version(const std::string& stream, const wire::Version& version,
                          posix::Durability durability) {
  append("operator", {{"stream", stream}, {"version", version}}, durability);
}

void Journal::add_rewind(const std::string& stream, int64_t timestep,
                         const std::set<uint64_t>& superseded) {
  append("rewind", {{"stream", stream}, {"timestep", timestep}, {"superseded", superseded}},
         posix::Durability::synced);
}

void Journal::add_removal(const std::vector<StepSummary>& steps, bool is_trim) {
  Json entry = Json::array();
  for (const StepSummary& step : steps) {
    entry.push_back({{"stream", step.stream}, {"step", step.step}, {"timestep", step.timestep}});
    if (is_trim) entry.back()["trimmed"] = true;
  }
  append("removal", entry, posix::Durability::synced);
}

void Journal::add_gap(const Gap& gap, posix::Durability durability) {
  append("gap", gap, durability);
}

void Journal::add_simulation(const std::string& id, const std::string& stream,
                             const std::vector<uint64_t>& taps) {
  // As text, since many readers of JSON keep only 53 bits of a number.
  Json ids = Json::array();
  for (const uint64_t tap : taps) ids.push_back(fmt::format("{:016x}", tap));
  append("simulation", {{"id", id}, {"stream", stream}, {"taps", ids}}, posix::Durability::synced);
}

void Journal::add_step(const StepSummary& step) {
  if (step.only_journalled) return append("step", short_entry(step), posix::Durability::synced);
  append("step", step, posix::Durability::visible);
}

void Journal::append(const char* kind, const Json& entry, posix::Durability durability) {
  const std::string line = wire::journal_line(kind, entry) + "\n";
  std::unique_lock lock(mutex_);
  // After a kill or a failed write, the file may end inside a line, which is then marked as such.
  if (!std::exchange(ends_a_line_, false) && ends_inside_a_line(file_))
    file_.write("\n" + wire::journal_line("torn", nullptr) + "\n");
  file_.write(line);
  ends_a_line_ = true;
  // The thread that sends heartbeats also appends, and must not wait for another's sync.
  lock.unlock();
  if (durability == posix::Durability::synced) sync();
}

}  // namespace jitstager::files
