// The process beside each rank of a LAMMPS that has no plugin. LAMMPS writes each frame to a file
// of its own, and so never waits for us. We give the frame to a tap, and remove the file.
#include <fmt/format.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <set>

#include "apps/feeder/feeder.hpp"
#include "apps/tools/lammps/rank.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

std::atomic<bool> lammps_has_ended = false;

/// A frame's file is called LAUNCH-SYSTEM-DUMP.RANK.TIMESTEP.bin. SYSTEM changes with `clear`.
struct DumpFileName {
  explicit DumpFileName(const std::string& name) {
    const std::vector<std::string> parts = split(name, '.');
    if (parts.size() != 4) return;
    system = parts[0].substr(0, parts[0].rfind('-'));
    rank = to_number<uint32_t>(parts[1]);
  }

  std::string system;
  std::optional<uint32_t> rank;
};

/// The files that this rank has finished, in that order. A thread renames each at once, because
/// LAMMPS uses a name again after `reset_timestep`.
class FinishedFiles {
 public:
  FinishedFiles(Path directory, uint32_t rank) : directory_(std::move(directory)), rank_(rank) {
    const int descriptor = ::inotify_init1(IN_CLOEXEC);
    if (descriptor < 0)
      throw_errno("cannot watch the dumps; each rank needs one of fs.inotify.max_user_instances");
    events_ = posix::File(descriptor, "inotify");
    if (::inotify_add_watch(descriptor, directory_.c_str(), IN_CLOSE_WRITE) < 0)
      throw_errno("cannot watch " + directory_.string());
    watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  /// Returns nothing once LAMMPS has ended and all its files have been taken.
  std::optional<std::pair<DumpFileName, Path>> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return has_ended_ || !files_.empty(); });
    if (files_.empty()) return std::nullopt;
    auto file = std::move(files_.front());
    files_.pop_front();
    return file;
  }

 private:
  void watch(const std::stop_token& stop) {
    alignas(inotify_event) std::array<char, 1 << 16> buffer{};
    while (!stop.stop_requested()) {
      const bool was_last = lammps_has_ended || interrupted();
      pollfd waiting{events_.descriptor(), POLLIN, 0};
      if (::poll(&waiting, 1, was_last ? 0 : 50) <= 0) {
        if (was_last) break;
        continue;
      }
      const ssize_t size = ::read(events_.descriptor(), buffer.data(), buffer.size());
      for (ssize_t at = 0; at < size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(&buffer[at]);
        if (event->len > 0) take(event->name);
        at += static_cast<ssize_t>(sizeof *event + event->len);
      }
    }
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    changed_.notify_all();
  }

  void take(const std::string& name) {
    const DumpFileName parsed(name);
    const Path path = directory_ / fmt::format("taken{}.{}", taken_, name);
    if (parsed.rank != rank_ || ::rename((directory_ / name).c_str(), path.c_str()) != 0) return;
    ++taken_;
    const std::scoped_lock lock(mutex_);
    files_.emplace_back(parsed, path);
    changed_.notify_all();
  }

  const Path directory_;
  const uint32_t rank_;
  posix::File events_;
  uint64_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<DumpFileName, Path>> files_;
  bool has_ended_ = false;
  std::jthread watcher_;
};

class DumpFeeder {
 public:
  DumpFeeder(const ReadDumps& dumps, const std::string& stream, JobRank place)
      : dumps_(dumps), stream_(stream), rank_(place.rank) {
    smarttap* tap = nullptr;
    const int code = smarttap_open(&tap, stream.c_str(), static_cast<int>(place.rank),
                                   static_cast<int>(place.ranks));
    tap_.reset(tap);
    if (code != SMARTTAP_OK) throw Error(smarttap_error(tap));
  }

  void feed(const DumpFileName& name, const Path& path) {
    const auto source = files::open_dump(path, {.warn = warn});
    std::optional<files::InputStep> step = source->next();
    if (!step) return;
    // LAMMPS writes the units only into a dump's first frame.
    if (!step->info.units.empty()) units_ = step->info.units;
    step->info.units = units_;
    const std::pair frame(name.system, step->info.timestep);
    if (std::exchange(last_frame_, frame) == frame && dumps_.skips_repeats) return;
    warn_of_absent_columns(step->schema, step->info.timestep);
    feed_block(tap_.get(), step->info, with_elements(step->load().value().records()));
    if (const char* warning = smarttap_warning(tap_.get())) warn(warning);
    if (smarttap_stop_requested(tap_.get()) != 0 && !std::exchange(has_refused_stop_, true))
      warn(
          "LAMMPS is asked to stop, but goes on: only the plugin can stop it, and it is tapped "
          "through a dump");
  }

 private:
  void warn_of_absent_columns(const wire::Schema& schema, int64_t timestep) {
    std::set<std::string> absent;
    for (const std::string& column : dumps_.columns) {
      if (find_column(schema, column) || column.find_first_of("*$") != std::string::npos) continue;
      absent.insert(column);
      if (rank_ != 0 || absent_.contains(column)) continue;
      warn(fmt::format("the steps of '{}' from timestep {} lack {}, which LAMMPS cannot give there",
                       stream_, timestep, column));
    }
    absent_ = absent;
  }

  /// A binary dump has the atom's type in place of its element.
  wire::Table with_elements(wire::Table table) {
    const std::optional<size_t> column = find_column(table.schema, "element");
    if (!column) return table;
    names_.assign(table.rows, {});
    for (uint64_t row = 0; row < table.rows; ++row) {
      const size_t type = table.at<int32_t>(*column, row) - 1;
      const std::string name = type < dumps_.elements.size() ? dumps_.elements[type] : "C";
      name.copy(names_[row].bytes.data(), names_[row].bytes.size());
    }
    table.schema[*column].type = wire::Type::text;
    table.columns[*column] = reinterpret_cast<char*>(names_.data());
    return table;
  }

  const ReadDumps& dumps_;
  const std::string stream_;
  const uint32_t rank_;
  std::unique_ptr<smarttap, decltype(&smarttap_close)> tap_{nullptr, smarttap_close};
  bool has_refused_stop_ = false;
  std::string units_;
  std::pair<std::string, int64_t> last_frame_;
  std::set<std::string> absent_;
  std::vector<wire::Text> names_;
};

}  // namespace

int read_dumps(const ReadDumps& dumps) {
  catch_interrupts();
  // Linux sends us SIGTERM for each thread of LAMMPS that ends as our parent. However many come,
  // they must not kill us while frames are unread, as a third interrupt would.
  std::signal(SIGTERM, [](int) { lammps_has_ended = true; });
  std::signal(SIGPIPE, SIG_IGN);  // An mpirun that has aborted no longer reads our warnings.
  posix::yield_to_others();
  const auto [stream, place] = stream_of(dumps, own_job_rank());
  // The tap opens before LAMMPS starts, because a SIGTERM while libfabric loads ends the process.
  DumpFeeder feeder(dumps, stream, place);
  FinishedFiles files(Path(dumps.directory) / stream, place.rank);
  posix::send_message(posix::File(::dup(STDIN_FILENO), "the rank"), "");
  while (const auto file = files.next()) {
    feeder.feed(file->first, file->second);
    std::filesystem::remove(file->second);
  }
  return 0;
}

}  // namespace jitstager::apps
