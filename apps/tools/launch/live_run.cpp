#include "apps/tools/launch/live_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "formats/files/journal.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/control/commands.hpp"
#include "stager/control/deadlines.hpp"
#include "stager/run/recover.hpp"

namespace jitstager::apps {
namespace {

/// How long a simulation has to end after SIGTERM.
constexpr double grace = 10;

/// Empty unless there is a sound contact file. The stagers will replace one that is not.
std::string key_in(const wire::RunDirectory& directory) {
  try {
    return directory.read_contact().value_or(wire::Contact{}).key;
  } catch (const Error&) {
    return "";
  }
}

/// An interrupt cuts the reading of input short, so the check's own verdict then means nothing.
void run_check(const std::function<void()>& check) {
  if (!check) return;
  try {
    check();
  } catch (const Error&) {
    if (!interrupted()) throw;
  }
  if (interrupted()) throw Error("interrupted");
}

}  // namespace

LiveRun::LiveRun(stager::Launch launch, uint32_t stagers, stager::KernelCache& kernels,
                 const MpiLauncher& launcher, const std::function<void()>& check)
    : launch_(std::move(launch)), directory_(launch_.out), kernels_(kernels) {
  catch_interrupts();
  ::setenv("JITSTAGER_OUT", launch_.out.c_str(), 1);
  if (!launch_.taps.has_stagers()) {
    run_check(check);
    run_state_ = stager::claim_run(launch_, kernels);
    write_fixed_schedules();
    return;
  }
  stale_key_ = key_in(directory_);
  launch_.launcher_pid = ::getpid();
  launch_file_.emplace(launch_);
  posix::Command command =
      local_mpi_job(stagers, {posix::installed_path("libexec/jitstager-stage"), launch_file_->path},
                    scratch_, launcher);
  // Standard input and output are the simulation's. If we are killed, the stagers see it for
  // themselves and store what they have, where a signal to mpirun would cut that short.
  const posix::File nothing("/dev/null", O_RDONLY);
  command.descriptors = {{STDIN_FILENO, nothing.descriptor()}, {STDOUT_FILENO, STDERR_FILENO}};
  command.signal_when_orphaned = 0;
  // The stagers wait for this lock, which ends when the constructor returns.
  const posix::File hold(launch_file_->path, O_RDWR);
  if (check && try_lock(hold, posix::LockKind::exclusive) != posix::LockResult::taken)
    throw Error("cannot lock the launch file");
  stagers_ = std::make_unique<posix::Child>(command);
  try {
    run_check(check);
  } catch (...) {
    kill_job(*stagers_);
    throw;
  }
}

void LiveRun::write_fixed_schedules() const {
  wire::Contact contact{.settings = launch_.taps};
  std::vector<std::string> streams = run_state_->streams();
  streams.emplace_back("");
  for (const auto& [stream, op] : run_state_->launch().operators) streams.push_back(stream);
  for (const auto& [stream, history] : launch_.histories) streams.push_back(stream);
  for (const std::string& stream : streams) {
    contact.fixed_schedules[stream] = {run_state_->next_step(stream), run_state_->history(stream)};
  }
  directory_.write_contact(contact);
}

int LiveRun::wait_until_ready() {
  if (!stagers_) return 0;
  const auto is_ready = [this] {
    const std::string key = key_in(directory_);
    return !key.empty() && key != stale_key_;
  };
  // With --append they first store the backlog, which may take any time.
  launch_file_->wait_for(*stagers_, stager::mpi_limit(launch_.taps.timeout),
                         [&] { return is_ready() || interrupted(); });
  if (const auto status = stagers_->wait_for(0); status && !is_ready()) {
    if (*status != 2) print_error(fmt::format("the stagers could not start (status {})", *status));
    return *status == 2 ? 2 : 1;
  }
  if (!is_ready() && interrupted()) {
    kill_job(*stagers_);
    throw Error("interrupted");
  }
  return 0;
}

bool LiveRun::has_lost_stagers() { return stagers_ && stagers_->wait_for(0); }

void LiveRun::stop_stagers() {
  if (!stagers_ || stagers_->wait_for(0)) return;
  try {
    stager::send_command(launch_.out, stager::Stop());
  } catch (const Error& error) {
    // They may have been ending already. If they are frozen, what the taps spilled is all there is.
    if (!stagers_->wait_for(launch_.taps.timeout)) {
      warn(std::string("the stagers do not answer, and are being killed: ") + error.what());
      kill_job(*stagers_);
    }
  }
  launch_file_->wait_for(*stagers_, stager::idle_limit(launch_.taps.timeout));
}

bool LiveRun::take_over_directory() {
  // What is left of stagers that were killed may hold the lock for a moment longer.
  if (run_state_) return true;
  const Path journal = wire::RunDirectory(launch_.out).journal();
  const double deadline = posix::steady_time() + 3;
  while (files::Journal::is_owned(journal) && posix::steady_time() < deadline) ::usleep(20000);
  try {
    run_state_ = std::make_unique<stager::RunState>(launch_.out);
  } catch (const UsageError& error) {
    warn(fmt::format(
        "{}, so whatever the taps have spilled is left for that, or for `jitstager recover`",
        error.what()));
  }
  return run_state_ != nullptr;
}

int LiveRun::finish() {
  stop_stagers();
  int status = stagers_ ? stagers_->wait() : 0;
  if (status > 2) print_error(fmt::format("the stagers died (status {})", status));
  if (!take_over_directory()) return status > 2 ? 1 : status;
  directory_.remove_contact();
  run_state_->sweep_parts();
  const stager::Recovery recovery = stager::recover(*run_state_, kernels_);
  if (stagers_ && recovery.stored > 0)
    warn(fmt::format("{} now stored, after being spilled",
                     counted_as_subject(recovery.stored, "step")));
  if (!stagers_) status = run_state_->exit_status();
  if (recovery.waiting > 0) {
    warn(fmt::format("{} spilled steps are left for `jitstager recover`, as taps are still running",
                     recovery.waiting));
  }
  if (recovery.incomplete + recovery.unusable + recovery.lost > 0) status = 1;
  if (status == 0 && !interrupted() && launch_.stores &&
      launch_.taps.transport != wire::Transport::null && run_state_->steps_stored() == 0) {
    warn("no step was stored by this launch");
  }
  run_state_.reset();
  return status > 2 ? 1 : status;
}

SimulationEnd supervise(LiveRun& run, const posix::Command& simulation, const std::string& name,
                        const std::function<void()>& wait_for_taps) {
  posix::Child child(simulation);
  std::optional<int> status;
  bool warned = false;
  while (!status && !interrupted()) {
    status = child.wait_for(0.02);
    if (!status && !warned && run.has_lost_stagers()) {
      warn("the stagers have ended; the simulation goes on, and its taps will spill");
      warned = true;
    }
  }
  if (!status) {
    // The steps in flight are in the simulation's memory, so it must outlive the stagers.
    print_error("interrupted; storing the steps in flight");
    run.stop_stagers();
    child.wait_for(0.3);
    child.signal(SIGTERM);
    if (!child.wait_for(grace)) child.signal(SIGKILL);
    child.wait();
  } else if (*status != 0) {
    print_error(fmt::format("{} ended with status {}", name, *status));
  }
  wait_for_taps();
  return {status.value_or(1), run.finish()};
}

}  // namespace jitstager::apps
