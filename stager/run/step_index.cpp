#include "stager/run/step_index.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

namespace jitstager::stager {

std::string simulation_id(const std::vector<uint64_t>& taps) {
  return fmt::format("{:016x}", XXH3_64bits(taps.data(), taps.size() * sizeof(uint64_t)));
}

bool ResumePoint::admits(const wire::Hello& hello) const {
  if (wire::jobs_differ(job, hello.job)) return false;
  if (taps.empty() ? std::ranges::binary_search(other_taps, hello.tap)
                   : taps.at(hello.rank) != hello.tap)
    return false;
  if (!hello.resume_step || hello.opens_alone) return true;
  // A tap that has met stagers before has cooked with its steps' numbers, and so must keep them.
  return *hello.resume_step - hello.local_step == first_step - first_local_step &&
         (is_resumed || hello.local_step == 0);
}

const StepIndex::Stream& StepIndex::of(const std::string& stream) const {
  static const Stream unknown;
  const auto found = streams_.find(stream);
  return found != streams_.end() ? found->second : unknown;
}

void StepIndex::add_simulation(const std::string& id, const std::vector<uint64_t>& taps) {
  simulations_[id].taps = taps;
  for (const uint64_t tap : taps) by_tap_[tap] = id;
}

void StepIndex::note_origin(const files::StepSummary& step) {
  if (Stream& stream = streams_[step.stream]; step.step >= stream.last_step) {
    stream.last_step = step.step;
    stream.last_timestep = step.timestep;
  }
  if (!step.derived_from.empty() || !has_simulation(step.simulation)) return;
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

void StepIndex::note_stored(const std::string& stream, uint64_t step) {
  uint64_t& end = streams_[stream].after_stored;
  end = std::max(end, step + 1);
}

void StepIndex::note_removed(const std::string& stream, uint64_t step, int64_t timestep) {
  note_stored(stream, step);
  streams_[stream].removed[step] = timestep;
}

void StepIndex::note_gap(const std::string& stream, uint64_t step) {
  streams_[stream].gaps.insert(step);
}

std::optional<int64_t> StepIndex::removed(const std::string& stream, uint64_t step) const {
  const std::map<uint64_t, int64_t>& steps = of(stream).removed;
  return steps.contains(step) ? std::optional(steps.at(step)) : std::nullopt;
}

uint64_t StepIndex::next_step(const std::string& stream, const SpillState& spills) const {
  const Stream& own = of(stream);
  return std::max({own.after_stored, own.gaps.empty() ? 0 : *own.gaps.rbegin() + 1, spills.end});
}

std::string StepIndex::simulation_of(uint64_t tap) const {
  return by_tap_.contains(tap) ? by_tap_.at(tap) : "";
}

std::optional<uint64_t> StepIndex::stored_as(uint64_t tap, uint64_t local_step) const {
  if (!by_tap_.contains(tap)) return std::nullopt;
  const std::map<uint64_t, Series>& stored = simulations_.at(by_tap_.at(tap)).stored;
  const auto after = stored.upper_bound(local_step);
  if (after == stored.begin()) return std::nullopt;
  const auto& [first, series] = *std::prev(after);
  if (local_step >= first + series.count) return std::nullopt;
  return series.first_step + (local_step - first);
}

void StepIndex::describe_simulation(const wire::Hello& hello, ResumePoint& start) const {
  if (!by_tap_.contains(hello.tap)) {
    for (const auto& [tap, id] : by_tap_) {
      if (simulations_.at(id).taps.size() == hello.ranks) start.other_taps.push_back(tap);
    }
    return;
  }
  const Simulation& simulation = simulations_.at(by_tap_.at(hello.tap));
  start.taps = simulation.taps;
  for (const auto& [first, series] : simulation.stored)
    start.stored.push_back({first, first + series.count});
}

// Taps let go of no step before it is settled, so they still have all from `resume_step` on.
ResumePoint StepIndex::resume_point(const wire::Hello& hello, const SpillState& spills) const {
  ResumePoint start{.is_resumed = true, .job = hello.job};
  describe_simulation(hello, start);
  const uint64_t after_stored = after_last_stored(hello.stream);
  if (hello.opens_alone) {
    // The taps have met no stagers, and take whatever numbers they are given. `recover` may have
    // stored their first steps.
    if (!start.stored.empty()) start.first_local_step = start.stored.back().end;
    start.first_step =
        std::max(hello.resume_step.value_or(0) + start.first_local_step, after_stored);
    start.is_restart = start.stored.empty();
  } else if (hello.resume_step) {
    // The taps keep their numbers, and pass over any that another simulation has taken meanwhile.
    start.first_step = std::max(*hello.resume_step, after_stored);
    start.first_local_step = hello.local_step + (start.first_step - *hello.resume_step);
  } else if (spills.live_first_step >= after_stored) {
    // This tap looks new, but other ranks of its simulation are spilling, and it takes up their
    // numbers.
    start.first_step = *spills.live_first_step;
  } else {
    start.first_step = next_step(hello.stream, spills);
    start.is_resumed = false;
    start.is_restart = true;
  }
  return start;
}

}  // namespace jitstager::stager
