// A run's journal: what is known only after a step is stored, or has no step file.
//
// It is append-only. Each line is a checksum, a space and a JSON object with one key, which names
// the kind of entry. A line that a kill has torn fails its checksum and is passed over.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::files {

constexpr int journal_format_version = 4;

struct JournalContents {
  std::vector<Json> launches;
  std::map<std::string, wire::History> histories;
  wire::ByStep<StepSummary> steps;
  wire::ByStep<Gap> gaps;
  std::map<std::string, std::string> kernels;  ///< Their C, by its hash.
  /// By stream, the steps that a simulation has made again after going back to a checkpoint.
  std::map<std::string, std::set<uint64_t>> superseded;
  std::set<std::string> rewound;  ///< The streams that the last launch has rewound.
  wire::ByStep<int64_t> removed;  ///< Their timesteps. One whose file is still there has not gone.
  /// By stream, those of them that --keep-last has removed. Their series and alerts still count.
  std::map<std::string, std::set<uint64_t>> trimmed;
  std::map<std::string, std::vector<uint64_t>> simulations;  ///< By id, their taps in rank order.
  uint64_t steps_of_last_launch = 0;
  int format_version = 0;
  size_t damaged_lines = 0;
};

/// Whether the file starts as a journal does.
bool is_journal(const Path& path);

/// Empty if there is no such file. Throws Error for a format newer than this program.
JournalContents read_journal(const Path& path);

/// The journal's one writer, and so the owner of its run. Thread-safe.
class Journal {
 public:
  /// The bytes of the file that carry locks. The run's owner has the first to itself, and every
  /// process that stores steps shares the second.
  static constexpr uint32_t owner_lock = 0;
  static constexpr uint32_t writers_lock = 1;

  /// Throws UsageError if another process has the journal open.
  explicit Journal(const Path& path);
  static bool is_owned(const Path& path);

  /// Starts again from an empty journal.
  void clear();

  void add_launch(const Json& launch);
  void add_version(const std::string& stream, const wire::Version& version,
                   posix::Durability durability);
  void add_gap(const Gap& gap, posix::Durability durability = posix::Durability::synced);
  /// Before its first step is stored.
  void add_simulation(const std::string& id, const std::string& stream,
                      const std::vector<uint64_t>& taps);
  /// Before the steps go.
  void add_removal(const std::vector<StepSummary>& steps, bool is_trim = false);
  void add_rewind(const std::string& stream, int64_t timestep,
                  const std::set<uint64_t>& superseded);
  /// Marks what follows as being of this program's format.
  void add_format_version();
  void add_kernel(const std::string& hash, const std::string& source);
  /// It is synced only for a step that is only journalled. For others, the file is what counts.
  void add_step(const StepSummary& step);
  /// Makes all that has been added durable.
  void sync() const { file_.sync(); }

 private:
  void append(const char* kind, const Json& entry, posix::Durability durability);

  std::mutex mutex_;
  posix::File file_;
  bool ends_a_line_ = false;
};

}  // namespace jitstager::files
