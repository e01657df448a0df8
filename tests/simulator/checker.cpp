#include "tests/simulator/checker.hpp"

namespace jitstager::simulator {
namespace {

/// News of progress takes this many heartbeats at most to reach a tap and be acted on. It passes
/// through three ticks of watchdogs, one of a stager and one of the tap.
constexpr double beats_of_lag = 4;

}  // namespace

void Checker::note_tap(uint64_t tap, uint32_t simulation, uint32_t rank, uint32_t ranks) {
  taps_[tap] = {simulation, rank, ranks};
}

std::string Checker::describe(BlockId block) const {
  const Origin& origin = taps_.at(block.first);
  return fmt::format("block {} of rank {} of simulation {}", block.second, origin.rank,
                     origin.simulation);
}

void Checker::note_acknowledged(BlockId block) {
  if (!stored_as_.contains(step_of(block)))
    fail("{} is acknowledged, but not stored", describe(block));
  acknowledged_.insert(block);
}

void Checker::note_launch() {
  admitted_.clear();
  note_progress();
}

void Checker::note_admitted(uint64_t tap) {
  if (!admitted_.empty() && taps_.at(*admitted_.begin()).simulation != taps_.at(tap).simulation)
    admitted_.clear();
  admitted_.insert(tap);
}

void Checker::note_swap(const wire::Version& version) {
  taps_at_swap_[version.number] = admitted_;
  if (version.awaited_timestep) booked_timesteps_[version.number] = *version.awaited_timestep;
}

// A swap must wait for every tap that the stagers know, or be refused. They cannot do so for a tap
// that they have never met, for a block that later gets another number, or where the steps of two
// simulations come to a booked timestep at different places.
void Checker::check_operator(const wire::Frame& frame, uint32_t version) {
  simulations_at_[frame.step].insert(taps_.at(frame.tap).simulation);
  if (frame.version == 0 || frame.version == version) return;
  if (was_begun_by_another(version, frame) || was_begun_by_another(frame.version, frame)) return;
  const BlockId block{frame.tap, frame.local_step};
  if (taps_at_swap_[version].contains(frame.tap) && ended_.at(block) == frame.step) {
    fail("a swap gave step {} operator {}, but {} was cooked with operator {}", frame.step, version,
         describe(block), frame.version);
  }
}

bool Checker::was_begun_by_another(uint32_t version, const wire::Frame& frame) const {
  const auto begun = std::ranges::find(disk_.versions, version, &wire::Version::number);
  if (!booked_timesteps_.contains(version) || begun == disk_.versions.end() ||
      begun->awaited_timestep || !simulations_at_.contains(begun->first_step))
    return false;
  return simulations_at_.at(begun->first_step) != std::set{taps_.at(frame.tap).simulation};
}

void Checker::note_fault(double duration) {
  faults_end_ = std::max(faults_end_, world_.now() + duration);
}

void Checker::check_wait(const Process& tap, double since) const {
  const double waited = world_.now() - std::max(since, last_progress_);
  if (waited > scenario_.timeout() + beats_of_lag * scenario_.heartbeat_period())
    fail("{} has waited {:.2f} s without progress", tap.name, waited);
}

void Checker::check_abort(const std::string& reason) const {
  if (world_.now() > faults_end_ + 2 * scenario_.timeout())
    fail("the stagers were stuck while no fault was in force: {}", reason);
}

void Checker::check_trigger(const files::StepSummary& step, bool is_quiet) const {
  if (!is_quiet && step.records_out != step.records_in)
    fail("step {} is to have its records, but a tap has left them out", step.step);
  // A fault may end a simulation before the step that would have fired.
  if (is_quiet != scenario_.is_quiet(step.local_step) && (!is_quiet || !scenario_.has_faults()))
    fail("step {} is {}quiet", step.step, is_quiet ? "" : "not ");
}

void Checker::check_commit(const StepFile& file) {
  const uint64_t number = file.summary.step;
  if (disk_.steps.contains(number)) fail("step {} is overwritten", number);
  const BlockId first = file.blocks.at(0).id;
  const uint32_t ranks = taps_.at(first.first).ranks;
  simulations_at_[number].insert(taps_.at(first.first).simulation);
  if (file.blocks.size() != ranks)
    fail("step {} has {} blocks of {}", number, file.blocks.size(), ranks);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const CookedBlock& block = file.blocks[rank];
    if (step_of(block.id) != step_of(first) || taps_.at(block.id.first).rank != rank)
      fail("step {} has {} and {}", number, describe(first), describe(block.id));
    if (block.version != file.summary.version) {
      fail("step {} names operator {}, but operator {} cooked {}", number, file.summary.version,
           block.version, describe(block.id));
    }
  }
  const auto [earlier, is_new] = stored_as_.try_emplace(step_of(first), number);
  if (!is_new) fail("{} is stored as steps {} and {}", describe(first), earlier->second, number);
}

// A simulation may start before the recovery of an earlier one's steps has begun a version that was
// booked by timestep. It then waits for that timestep itself.
std::optional<int64_t> Checker::awaits_again(uint32_t version,
                                             const files::StepSummary& step) const {
  const auto begun = std::ranges::find(disk_.versions, version, &wire::Version::number);
  const bool began_earlier =
      begun != disk_.versions.end() && begun->first_step < step.step - step.local_step;
  if (!began_earlier || !booked_timesteps_.contains(version)) return std::nullopt;
  return booked_timesteps_.at(version);
}

void Checker::check_end() const {
  for (const auto& [number, file] : disk_.steps) {
    // A step that has lost its number to another simulation keeps the operator that its taps had.
    // So does one that they had cooked while they were out of reach.
    if (file.summary.spilled_as || with_old_operator_.contains(number)) continue;
    const uint32_t expected = version_at(disk_.versions, number).number;
    if (awaits_again(expected, file.summary) > file.summary.timestep) continue;
    if (awaits_again(file.summary.version, file.summary).value_or(INT64_MAX) <=
        file.summary.timestep)
      continue;
    if (file.summary.version != expected)
      fail("step {} has operator {}, but the journal has {}", number, file.summary.version,
           expected);
  }
  const bool may_drop = scenario_.launch.taps.when_full == wire::WhenFull::drop;
  std::map<StepId, uint32_t> spilled;
  for (const auto& [block, cooked_as] : ended_) {
    const bool is_excused = given_up_.contains(block);
    if (!scenario_.has_faults() && !acknowledged_.contains(block) && !(may_drop && is_excused))
      fail("{} was not acknowledged in a run without faults", describe(block));
    if (stored_as_.contains(step_of(block)) || is_excused) continue;
    if (!disk_.spills.contains(block))
      fail("{} is not stored, spilled or reported", describe(block));
    if (++spilled[step_of(block)] == taps_.at(block.first).ranks)
      fail("recovery has left {}, though its step is whole", describe(block));
  }
}

bool Checker::has_stored_step(uint32_t simulation) const {
  const auto found = stored_as_.lower_bound({simulation, 0});
  return found != stored_as_.end() && found->first.first == simulation;
}

}  // namespace jitstager::simulator
