#include "stager/run/simulation_index.hpp"

#include <fmt/format.h>
#include <xxhash.h>

namespace jitstager::stager {

std::string simulation_id(const std::vector<uint64_t>& taps) {
  return fmt::format("{:016x}", XXH3_64bits(taps.data(), taps.size() * sizeof(uint64_t)));
}

void SimulationIndex::add(const std::string& id, const std::vector<uint64_t>& taps) {
  simulations_[id].taps = taps;
  for (const uint64_t tap : taps) by_tap_[tap] = id;
}

void SimulationIndex::note_stored(const files::StepSummary& step) {
  if (!step.derived_from.empty() || !contains(step.simulation)) return;
  Simulation& simulation = simulations_[step.simulation];
  if (stored_as(simulation.taps.at(0), step.local_step)) return;
  if (auto before = simulation.stored.lower_bound(step.local_step);
      before != simulation.stored.begin()) {
    auto& [first, series] = *--before;
    if (first + series.count == step.local_step && series.first_step + series.count == step.step) {
      ++series.count;
      return;
    }
  }
  simulation.stored[step.local_step] = {1, step.step};
}

std::string SimulationIndex::simulation_of(uint64_t tap) const {
  const auto found = by_tap_.find(tap);
  return found != by_tap_.end() ? found->second : "";
}

std::optional<uint64_t> SimulationIndex::stored_as(uint64_t tap, uint64_t local_step) const {
  if (!by_tap_.contains(tap)) return std::nullopt;
  const std::map<uint64_t, Series>& stored = simulations_.at(by_tap_.at(tap)).stored;
  const auto after = stored.upper_bound(local_step);
  if (after == stored.begin()) return std::nullopt;
  const auto& [first, series] = *std::prev(after);
  if (local_step >= first + series.count) return std::nullopt;
  return series.first_step + (local_step - first);
}

KnownSimulation SimulationIndex::describe(uint64_t tap) const {
  if (!by_tap_.contains(tap)) return {};
  const Simulation& simulation = simulations_.at(by_tap_.at(tap));
  KnownSimulation known{simulation.taps};
  for (const auto& [first, series] : simulation.stored)
    known.stored.push_back({first, first + series.count});
  return known;
}

}  // namespace jitstager::stager
