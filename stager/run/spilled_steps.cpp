#include "stager/run/spilled_steps.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <tuple>

namespace jitstager::stager {
namespace {

/// Taps that number their steps differently are taken for one simulation's only if they began a
/// step within this many seconds of each other.
constexpr double longest_lag = 60;
/// The same for taps that number their steps alike, unless they are known to be of one job.
constexpr double longest_lag_with_equal_numbers = 3600;
/// Two simulations that began a step within this many seconds cannot be told apart by time.
constexpr double same_moment = 1;

/// The blocks of one tap, or of taps that are taken for one simulation's, by local step.
struct Taps {
  std::multimap<uint64_t, const SpilledBlock*> blocks;
  std::set<uint64_t> first_steps;  ///< The numbers that they gave their local step 0.
  bool may_be_mixed = false;

  const SpilledBlock& oldest() const { return *blocks.begin()->second; }

  void add(const SpilledBlock& block) {
    blocks.emplace(block.local_step, &block);
    first_steps.insert(block.step - block.local_step);
  }

  void merge(Taps& other) {
    blocks.merge(other.blocks);
    first_steps.merge(other.first_steps);
  }
};

/// How unlikely it is that a tap belongs to a simulation: whether their timesteps differ, and then
/// the seconds between them. Nothing if it cannot belong to it.
using Distance = std::pair<bool, double>;

std::optional<Distance> distance_between(const Taps& tap, const Taps& simulation) {
  const uint64_t job = tap.oldest().job;
  if (wire::jobs_differ(job, simulation.oldest().job)) return std::nullopt;
  const bool numbers_agree = std::ranges::any_of(
      tap.first_steps, [&](uint64_t first) { return simulation.first_steps.contains(first); });
  for (const auto& [local_step, block] : tap.blocks) {
    const auto same = simulation.blocks.find(local_step);
    if (same == simulation.blocks.end()) continue;
    const bool timesteps_differ = block->timestep != same->second->timestep;
    const double lag = std::abs(block->began - same->second->began);
    if (!numbers_agree && (timesteps_differ || lag > longest_lag)) return std::nullopt;
    if (job == 0 && lag > longest_lag_with_equal_numbers) return std::nullopt;
    return Distance(timesteps_differ, lag);
  }
  if (!numbers_agree) return std::nullopt;
  return Distance(false, std::abs(tap.oldest().began - simulation.oldest().began));
}

/// Gives each of one rank's taps to a simulation of the lower ranks, the likeliest pairs first. A
/// tap that is left over starts a simulation of its own.
void match_rank(std::vector<Taps>& taps, std::vector<Taps>& simulations) {
  std::vector<std::tuple<Distance, size_t, size_t>> pairs;
  for (size_t t = 0; t < taps.size(); ++t) {
    for (size_t s = 0; s < simulations.size(); ++s) {
      if (const auto distance = distance_between(taps[t], simulations[s]))
        pairs.emplace_back(*distance, t, s);
    }
  }
  std::ranges::sort(pairs);
  std::set<size_t> served;
  std::map<size_t, std::pair<Distance, size_t>> likeliest;  // By tap.
  for (const auto& [distance, t, s] : pairs) {
    const auto [least, likeliest_simulation] = likeliest.try_emplace(t, distance, s).first->second;
    if (likeliest_simulation != s && distance < Distance(least.first, least.second + same_moment))
      simulations[s].may_be_mixed = simulations[likeliest_simulation].may_be_mixed = true;
    if (!taps[t].blocks.empty() && served.insert(s).second) simulations[s].merge(taps[t]);
  }
  for (Taps& tap : taps) {
    if (!tap.blocks.empty()) simulations.push_back(std::move(tap));
  }
}

std::vector<Taps> find_simulations(const std::vector<SpilledBlock>& blocks,
                                   const std::function<std::string(uint64_t)>& simulation_of) {
  std::map<uint64_t, Taps> by_tap;
  for (const SpilledBlock& block : blocks) by_tap[block.tap].add(block);
  std::map<std::string, Taps> known;
  // Only taps with the same key can belong together. Within a key they are by rank.
  using Key = std::pair<uint32_t, std::optional<std::pair<uint64_t, int64_t>>>;
  std::map<Key, std::map<uint32_t, std::vector<Taps>>> unknown;
  for (auto& [id, tap] : by_tap) {
    const SpilledBlock& block = tap.oldest();
    if (const std::string simulation = simulation_of(id); !simulation.empty()) {
      known[simulation].merge(tap);
      continue;
    }
    Key key(block.ranks, std::nullopt);
    if (!block.names_its_tap()) key.second.emplace(block.step, block.timestep);
    unknown[key][block.rank].push_back(std::move(tap));
  }
  std::vector<Taps> all;
  all.reserve(known.size() + unknown.size());
  for (auto& [id, simulation] : known) all.push_back(std::move(simulation));
  for (auto& [key, ranks] : unknown) {
    std::vector<Taps> simulations;
    for (auto& [rank, taps] : ranks) match_rank(taps, simulations);
    std::ranges::move(simulations, std::back_inserter(all));
  }
  std::ranges::sort(all, {}, [](const Taps& taps) { return taps.oldest().began; });
  return all;
}

}  // namespace

// Later steps' features depend on a missing one, so nothing is stored beyond a hole that may be
// filled.
RecoveryPlanner::RecoveryPlanner(uint64_t after_last_stored, std::set<uint64_t> live_taps,
                                 bool expects_taps, uint64_t end)
    : expected_(after_last_stored),
      live_taps_(std::move(live_taps)),
      end_(end),
      stops_at_a_hole_(expects_taps || (!live_taps_.empty() && end == UINT64_MAX)) {}

RecoveryPlanner::Decision RecoveryPlanner::decide(const SpilledStep& step, bool is_stored,
                                                  bool is_taken) {
  if (is_stored) return {Choice::remove_files};
  if (is_taken && (stops_at_a_hole_ || end_ != UINT64_MAX)) return {Choice::leave};
  // A step must stay behind its simulation's step before, whose features it needs.
  const auto renumbered = after_renumbered_.find(step.simulation);
  if (is_taken ||
      (renumbered != after_renumbered_.end() && renumbered->second == step.first().local_step)) {
    after_renumbered_[step.simulation] = step.first().local_step + 1;
    return {Choice::renumber};
  }
  if (step.step >= end_ || (stops_at_a_hole_ && step.step > expected_)) return {Choice::leave};
  const bool may_become_whole = (stops_at_a_hole_ && step.step == expected_) ||
                                std::ranges::any_of(step.blocks, [this](const auto& block) {
                                  return live_taps_.contains(block.second.tap);
                                });
  if (!step.is_whole() && may_become_whole) return {Choice::leave};
  const wire::StepRange holes{expected_, step.step};
  expected_ = std::max(expected_, step.step + 1);
  return {Choice::recover, holes};
}

std::vector<Path> SpilledStep::paths() const {
  std::vector<Path> chosen;
  for (auto block = blocks.begin(); block != blocks.end(); block = blocks.upper_bound(block->first))
    chosen.push_back(block->second.path);
  return chosen;
}

std::vector<SpilledStep> sort_into_steps(
    const std::vector<SpilledBlock>& blocks,
    const std::function<std::string(uint64_t)>& simulation_of) {
  std::vector<SpilledStep> steps;
  size_t index = 0;
  for (const Taps& simulation : find_simulations(blocks, simulation_of)) {
    std::optional<uint64_t> last;
    for (const auto& [local_step, block] : simulation.blocks) {
      if (std::exchange(last, local_step) != local_step)
        steps.push_back({0, index, {}, simulation.may_be_mixed});
      steps.back().step = std::max(steps.back().step, block->step);
      steps.back().blocks.emplace(block->rank, *block);
    }
    ++index;
  }
  std::ranges::sort(steps, [](const SpilledStep& a, const SpilledStep& b) {
    return std::tie(a.step, b.simulation, a.first().local_step) <
           std::tie(b.step, a.simulation, b.first().local_step);
  });
  return steps;
}

}  // namespace jitstager::stager
