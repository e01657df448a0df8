#include "tests/simulator/seed_run.hpp"

#include "tests/simulator/job.hpp"

namespace jitstager::simulator {
namespace {

/// Every fault ends within seconds, so a run that takes this long is stuck.
constexpr double longest_run = 1000;

class SeedRun {
 public:
  SeedRun(Random random, bool traces, const std::optional<Scenario>& given = {})
      : scenario_(given ? *given : Scenario::draw(random)),
        world_(random, scenario_.latency, traces),
        checker_(scenario_, world_, disk_) {}

  void run() {
    world_.trace(user_, "{}", scenario_.describe());
    for (const Incident& incident : scenario_.incidents) {
      if (incident.kind == Kind::late_stagers) next_launch_ = incident.duration;
      world_.after(user_, incident.time, [this, incident] { cause(incident); });
    }
    world_.every(user_, scenario_.heartbeat_period(), [this] { supervise(); });
    supervise();
    while (!is_ending_ || running_job() != nullptr) {
      world_.run_next_task();
      if (world_.now() > longest_run) fail("the run has not ended after {} s", longest_run);
    }
    world_.trace(user_, "recovers for the last time");
    ModelRunState(context_, user_).recover(false);
    checker_.check_end();
  }

  void count(uint64_t seed, Totals& totals) const {
    totals.steps_stored += disk_.steps.size();
    for (const auto& [step, file] : disk_.steps)
      totals.steps_renumbered += file.summary.spilled_as ? 1 : 0;
    for (const uint64_t gap : disk_.gaps) totals.gaps += disk_.steps.contains(gap) ? 0 : 1;
    totals.operator_changes += std::max<size_t>(disk_.versions.size(), 1) - 1;
    totals.launches += jobs_.size();
    totals.simulations += simulations_.size();
    if (checker_.has_refused_step()) totals.seeds_with_refused_steps.push_back(seed);
  }

  uint64_t messages_at_leader() const { return jobs_.front().messages_at_leader(); }

 private:
  using Kind = Incident::Kind;

  Job* running_job() { return jobs_.empty() || jobs_.back().is_over() ? nullptr : &jobs_.back(); }

  /// Does what a user or a batch script would.
  void supervise() {
    if (is_ending_) return;
    if (running_job() == nullptr) consider_launching();
    // Two simulations that have both stored nothing cannot be told apart.
    if (simulations_wanted_ > 0 &&
        (simulations_.empty() || checker_.has_stored_step(simulations_.size() - 1)))
      start_simulation();
    for (std::deque<ModelTap>& taps : simulations_) {
      if (std::ranges::any_of(taps, [](ModelTap& tap) { return tap.process().is_alive; })) return;
    }
    is_ending_ = true;
    if (Job* job = running_job()) job->interrupt();
  }

  void consider_launching() {
    Random& random = world_.random();
    if (!next_launch_ && scenario_.restarts_stagers)
      next_launch_ =
          world_.now() + random.between(0, random.pick({0.2, 2.0}) * scenario_.timeout());
    if (!next_launch_ || world_.now() < *next_launch_ || context_.is_disk_full()) return;
    next_launch_.reset();
    const uint32_t stagers = jobs_.empty() ? scenario_.stagers : random.whole(1, scenario_.stagers);
    if (random.chance(0.3)) operator_.source += "changed ";
    world_.trace(user_, "launches {} stagers", stagers);
    jobs_.emplace_back(context_, stagers, operator_);
  }

  void start_simulation() {
    --simulations_wanted_;
    const uint32_t number = simulations_.size();
    const bool resizes = number > 0 && world_.random().chance(0.2);
    const uint32_t ranks = resizes ? world_.random().whole(1, 8) : scenario_.ranks;
    world_.trace(user_, "starts simulation {} with {} ranks", number, ranks);
    std::deque<ModelTap>& taps = simulations_.emplace_back();
    for (uint32_t rank = 0; rank < ranks; ++rank) taps.emplace_back(context_, number, rank, ranks);
  }

  void cause(const Incident& incident) {
    Random& random = world_.random();
    std::deque<ModelTap>& taps = simulations_[random.whole(0, simulations_.size() - 1)];
    ModelTap& tap = taps[random.whole(0, taps.size() - 1)];
    const double end = world_.now() + incident.duration;
    world_.trace(user_, "{} ({:.2f} s)", name_of(incident.kind), incident.duration);
    if (incident.kind != Kind::swap) checker_.note_fault(incident.duration);
    switch (incident.kind) {
      case Kind::kill_tap: return tap.kill();
      case Kind::freeze_tap: return hold(tap.process(), &Process::frozen_until, incident);
      case Kind::delay_tap: return hold(tap.process(), &Process::delayed_until, incident);
      case Kind::break_connection: return tap.break_connection();
      case Kind::stall_rank: return tap.stall(incident.duration);
      case Kind::restart_simulation: return restart(taps);
      case Kind::second_writer: ++simulations_wanted_; return;
      case Kind::fill_disk: disk_.full_until = std::max(disk_.full_until, end); return;
      case Kind::hang_disk: disk_.hung_until = std::max(disk_.hung_until, end); return;
      case Kind::recover:
        if (running_job() == nullptr && !context_.is_disk_full())
          ModelRunState(context_, user_).recover(false);
        return;
      default:
        if (Job* job = running_job()) cause_in(*job, incident);
    }
  }

  void cause_in(Job& job, const Incident& incident) {
    const uint32_t rank = world_.random().whole(0, job.size() - 1);
    Process& stager = job.at(rank).process();
    switch (incident.kind) {
      case Kind::swap: return swap(job.at(0));
      case Kind::kill_stager: return job.abort(rank);
      case Kind::stop_stagers: return job.interrupt();
      case Kind::freeze_stager: return hold(stager, &Process::frozen_until, incident);
      case Kind::delay_stager: return hold(stager, &Process::delayed_until, incident);
      default: return;
    }
  }

  void hold(Process& process, double Process::* until, const Incident& incident) {
    world_.trace(process, "is held up");
    process.*until = std::max(process.*until, world_.now() + incident.duration);
    // Heartbeats that were held up arrive now, and a deadline counts from them.
    world_.after(user_, incident.duration - 1e-6, [this] { checker_.note_progress(); });
  }

  void swap(FakeService& leader) {
    event::ChangeWanted wanted{.command = ++last_command_};
    const uint32_t kind = world_.random().whole(0, 9);
    const uint32_t step = world_.random().whole(0, scenario_.steps);
    if (kind < 2) wanted.change.at_step = step;
    if (kind == 2 || kind == 3) wanted.change.at_timestep = 100 * int64_t{step} - 50;
    wanted.change.is_trial = kind == 4;
    world_.after(leader.process(), 0, [&leader, wanted] { leader.handle(wanted); });
  }

  void restart(std::deque<ModelTap>& taps) {
    for (ModelTap& tap : taps) {
      world_.after(user_, world_.random().between(0, scenario_.step_seconds),
                   [&tap] { tap.kill(); });
    }
    ++simulations_wanted_;
  }

  Scenario scenario_;
  World world_;
  Disk disk_;
  Checker checker_;
  Context context_{scenario_, world_, disk_, checker_};
  Process user_{"user"};
  // Nothing is destroyed before the seed ends, so tasks may point into these two.
  std::deque<Job> jobs_;
  std::deque<std::deque<ModelTap>> simulations_;
  wire::Operator operator_ = scenario_.first_operator();
  std::optional<double> next_launch_ = 0;
  uint32_t simulations_wanted_ = 1;
  uint64_t last_command_ = 0;
  bool is_ending_ = false;
};

}  // namespace

double leader_messages_per_step(uint32_t stagers) {
  const auto count = [stagers](uint32_t steps) {
    SeedRun run(Random(1), false,
                Scenario{.stagers = stagers,
                         .ranks = stagers,
                         .steps = steps,
                         .buffers = 2,
                         .step_seconds = 0.1,
                         .work_seconds = 0.001,
                         .latency = 0.0001,
                         .has_features = true,
                         .quantile_rounds = 1});
    run.run();
    return static_cast<double>(run.messages_at_leader());
  };
  // The difference leaves out opening and closing the stream.
  return (count(8) - count(4)) / 4;
}

void run_seed(uint64_t seed, bool traces, Totals& totals) {
  SeedRun run(Random(Random(seed).next()), traces);
  run.run();
  run.count(seed, totals);
}

}  // namespace jitstager::simulator
