// `bench faults`: kills and freezes stagers, and kills taps, at random moments. It counts the steps
// that were safe and are not there afterwards.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <mutex>
#include <random>
#include <sstream>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/files/step_source.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::apps {
namespace {

constexpr int ranks = 3;
constexpr int records = 3000;
constexpr int stager_kills_in_a_run = 9;

/// `before` shows whether features have come through the restarts.
constexpr std::string_view third_snippet = R"(
FILTER bool third(record r) { return (r.id + r.t) % 3 == 0; }
FIELD long before(record r) { return global_quantile(t, 0.5); }
)";

struct Count {
  std::atomic<double> kills = 0;
  std::atomic<double> kills_of_one = 0;
  std::atomic<double> freezes_of_one = 0;
  std::atomic<double> hangs = 0;
  std::atomic<double> safe = 0;
  std::atomic<double> lost = 0;
  std::atomic<double> wrong = 0;
};

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const Path& process : posix::list_directory("/proc")) {
    std::string line;
    std::getline(std::ifstream(process / "stat"), line);
    // The state and the parent's id follow the name, which is in brackets.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    pid_t theirs = 0;
    if (fields >> state >> theirs && theirs == parent) children.push_back(std::stoi(line));
  }
  return children;
}

/// One run, from its start until it is killed for good and recovered.
class FaultRun {
 public:
  FaultRun(unsigned seed, Count& count)
      : random_(seed),
        count_(count),
        run_(scratch_.path() / "out"),
        log_(scratch_.path() / "log", O_WRONLY | O_CREAT | O_APPEND) {
    posix::publish_file(scratch_.path() / "third.c", {third_snippet}, posix::Durability::visible);
  }

  void run() {
    start_stager();
    wait_for_new_stager("");
    for (int rank = 0; rank < ranks; ++rank) start_tap(rank);
    for (int kill = 0; kill < stager_kills_in_a_run; ++kill) {
      pause();
      const std::string key = current_key();
      break_stagers();
      count_.kills += 1;
      start_stager();
      // Some of their successors are killed while they start.
      if (random_() % 4 != 0) wait_for_new_stager(key);
    }
    pause();
    const bool one_tap_first = random_() % 2 == 0;
    if (one_tap_first) end(taps_[random_() % ranks]), pause();
    for (auto& tap : taps_) end(tap);
    if (stagers_ > 1) kill_job(*stager_);
    end(stager_);
    count_.kills += one_tap_first ? 2 : 1;
    audit();
  }

 private:
  using Process = std::unique_ptr<posix::Child>;

  void pause() { ::usleep(random_() % 2'500'000); }

  static void end(Process& process) {
    if (!process) return;
    process->signal(SIGKILL);
    std::exchange(process, nullptr)->wait();
  }

  /// A lone stager is killed, and sometimes frozen first. Of several, one is killed or frozen, and
  /// the others must then end by themselves.
  void break_stagers() {
    const bool freezes = random_() % (stagers_ > 1 ? 2 : 4) == 0;
    if (stagers_ == 1 && freezes) {
      stager_->signal(SIGSTOP);
      pause();
    }
    std::vector<pid_t> pids;
    while (stagers_ > 1 && pids.size() < stagers_ && !stager_->wait_for(0.01))
      pids = children_of(stager_->pid());
    if (pids.size() == stagers_) {
      ::kill(pids[random_() % pids.size()], freezes ? SIGSTOP : SIGKILL);
      (freezes ? count_.freezes_of_one : count_.kills_of_one) += 1;
      if (!stager_->wait_for(60)) {
        count_.hangs += 1;
        kill_job(*stager_);
      }
    }
    end(stager_);
  }

  void start_stager() {
    stagers_ = 1 + random_() % 3;
    posix::Command command =
        local_mpi_job(stagers_,
                      {posix::installed_path("bin/jitstager"), "stage", "-o", run_.root(),
                       "--append", "-f", scratch_.path() / "third.c", "--connect-timeout", "3",
                       "--transport", random_() % 2 == 0 ? "auto" : "fabric", "--when-full",
                       random_() % 2 == 0 ? "wait" : "spill", "--tap-memory", "200kB"},
                      scratch_);
    command.descriptors = {{STDERR_FILENO, log_.descriptor()}};
    stager_ = std::make_unique<posix::Child>(command);
  }

  std::string current_key() const { return run_.read_contact().value_or(wire::Contact{}).key; }

  void wait_for_new_stager(const std::string& old_key) {
    const double deadline = posix::steady_time() + 60;
    while (current_key().empty() || current_key() == old_key) {
      if (interrupted()) throw Error("interrupted");
      if (stager_->wait_for(0.005) || posix::steady_time() > deadline) {
        throw Error("a stager did not start:\n" + posix::read_file(scratch_.path() / "log"));
      }
    }
  }

  Path acknowledgements(int rank) const { return scratch_.path() / fmt::format("safe{}", rank); }

  void start_tap(int rank) {
    const posix::File safe(acknowledgements(rank), O_WRONLY | O_CREAT);
    posix::Command command{
        .arguments = {posix::installed_path("libexec/jitstager-ticker"), std::to_string(rank),
                      std::to_string(ranks), "0", "1000000", std::to_string(records), "0.1", "3"},
        .descriptors = {{STDOUT_FILENO, safe.descriptor()}, {STDERR_FILENO, log_.descriptor()}},
        .signal_when_orphaned = SIGKILL};
    command.environment["JITSTAGER_OUT"] = run_.root();
    taps_.push_back(std::make_unique<posix::Child>(command));
  }

  /// The timestep after the last that every rank was told is stored or spilled.
  int64_t safe_end() const {
    int64_t end = INT64_MAX;
    for (int rank = 0; rank < ranks; ++rank) {
      std::istringstream lines(posix::read_file(acknowledgements(rank)));
      int64_t last = -1;
      for (int64_t timestep = 0; lines >> timestep;) last = timestep;
      end = std::min(end, last + 1);
    }
    return end;
  }

  static bool is_right(const wire::Table& table, int64_t timestep, bool follows) {
    bool right = table.rows == ranks * records / 3;
    for (uint64_t row = 0; row < table.rows; ++row) {
      const auto before = table.at<int64_t>(2, row);
      right &=
          table.at<int64_t>(0, row) == static_cast<int64_t>(3 * row) + (3 - timestep % 3) % 3 &&
          table.at<int64_t>(1, row) == timestep &&
          (before == timestep - 1 || (!follows && before == timestep));
    }
    return right;
  }

  void audit() {
    run_jitstager({"recover", run_.root()}, "/dev/null", scratch_.path() / "log");
    run_jitstager({"verify", run_.root()});
    static std::mutex hdf5;
    const std::scoped_lock lock(hdf5);
    std::set<int64_t> stored;
    const auto steps = files::open_steps({run_.root()}, {});
    while (const auto step = steps->next()) {
      const int64_t timestep = step->info.timestep;
      const bool is_new = stored.insert(timestep).second;
      count_.wrong += is_new && is_right(step->load().value().records(), timestep,
                                         stored.contains(timestep - 1))
                          ? 0
                          : 1;
    }
    const int64_t end = safe_end();
    count_.safe += static_cast<double>(end);
    count_.lost +=
        static_cast<double>(end - std::distance(stored.begin(), stored.lower_bound(end)));
  }

  std::mt19937 random_;
  Count& count_;
  ScratchDirectory scratch_;
  wire::RunDirectory run_;
  posix::File log_;
  uint32_t stagers_ = 1;
  Process stager_;  ///< The lone stager, or mpirun.
  std::vector<Process> taps_;
};

}  // namespace

Rows bench_faults(const Options& options) {
  // Each run has at least ten kills. Runs mostly wait, so several go on at once.
  const unsigned runs = options.quick ? 20 : 40;
  constexpr size_t at_once = 5;
  Count count;
  ProgressLine progress;
  posix::in_parallel(at_once, [&](size_t thread) {
    for (size_t seed = thread; seed < runs; seed += at_once) {
      if (thread == 0) progress.update([&] { return fmt::format("{} kills", count.kills.load()); });
      FaultRun(seed, count).run();
    }
  });
  return {{"kills", count.kills, "", {}, 200, true},
          {"of those, one of several stagers killed", count.kills_of_one, ""},
          {"of those, one of several stagers frozen", count.freezes_of_one, ""},
          {"jobs that then did not end by themselves", count.hangs, "", {}, 0},
          {"steps acknowledged as stored or spilled", count.safe, "steps"},
          {"of those, lost", count.lost, "steps", {}, 0},
          {"steps stored twice or with wrong values", count.wrong, "steps", {}, 0}};
}

}  // namespace jitstager::apps
