#include "stager/service/swap_desk.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::stager {

void SwapCoordinator::advance() {
  try {
    if (phase_ == Phase::idle && !queue_.empty()) vet();
    if (phase_ != Phase::fencing) return;
    bool agreed = true;
    for (const auto& [stream, target] : targets_) {
      if (!target.round) continue;
      const SwapRound::State state = target.round->state(posix::steady_time());
      if (coordinator_.session_of(stream) != target.session)
        throw Error("'" + stream + "' has closed");
      if (state == SwapRound::State::expired) {
        throw Error(fmt::format("stager {} did not answer, so nothing has changed",
                                *target.round->silent().begin()));
      }
      agreed = agreed && state == SwapRound::State::agreed;
    }
    if (agreed) journal();
  } catch (const std::exception&) {
    finish(std::current_exception());
  }
}

void SwapCoordinator::vet() {
  phase_ = Phase::vetting;
  change_ = queue_.front()->arguments;
  std::vector<std::string> names = run_state_.streams_named(change_.stream);
  if (names.empty()) names = {""};

  std::vector<StreamState> streams;
  for (const std::string& name : names) {
    const auto layout = station_.layouts.find(name);
    const bool is_known = layout != station_.layouts.end() && !layout->second.columns.empty();
    streams.push_back(
        {name, run_state_.history(name), std::max(coordinator_.frontier(name), fences_[name]),
         coordinator_.ranks_of(name), is_known ? std::optional(layout->second) : std::nullopt,
         station_.arrays[name].first, station_.arrays[name].second});
  }
  station_.vetting.run(
      [&station = station_, change = change_, streams = std::move(streams)] {
        return propose(change, streams, station.launch.taps.strategy, station.kernels);
      },
      [this](std::future<Proposal> proposal) {
        try {
          fence(proposal.get());
        } catch (const std::exception&) {
          finish(std::current_exception());
        }
      });
}

void SwapCoordinator::fence(const Proposal& proposal) {
  if (proposal.versions.contains("") && !run_state_.streams().empty()) {
    phase_ = Phase::idle;  // The first stream has opened meanwhile, so the change is for that.
    return;
  }
  for (const auto& [stream, version] : proposal.versions) {
    if (!coordinator_.has_lost_taps(stream)) continue;
    throw Error("the taps of '" + stream +
                "' have lost the stagers and cannot be reached, so nothing has changed");
  }
  phase_ = Phase::fencing;
  coordinator_.hold_joins(true);
  result_ = {{}, proposal.warnings, proposal.compile_seconds};
  std::set<uint32_t> stagers;
  for (uint32_t stager = 0; stager < station_.group.size(); ++stager) stagers.insert(stager);
  ++last_swap_;
  for (const auto& [stream, version] : proposal.versions) {
    Target& target = targets_[stream] = {version, coordinator_.session_of(stream)};
    if (!target.session) continue;
    target.round.emplace(last_swap_, stagers, coordinator_.frontier(stream),
                         posix::steady_time() + 2 * station_.fence_timeout());
    coordinator_.send_orders(stream, last_swap_);
  }
}

void SwapCoordinator::hear(uint32_t from, const note::Fenced& fenced) {
  if (phase_ != Phase::fencing || fenced.swap != last_swap_) return;
  if (!fenced.refusal.empty()) {
    return finish(std::make_exception_ptr(Error(fenced.refusal + ", so nothing has changed")));
  }
  for (auto& [stream, target] : targets_) {
    if (target.session == fenced.session) target.round->answer(fenced.swap, from, fenced.step);
  }
}

void SwapCoordinator::journal() {
  std::map<std::string, wire::Version> versions;
  for (auto& [stream, target] : targets_) {
    const uint64_t earliest =
        target.round ? target.round->first_step() : coordinator_.frontier(stream);
    fences_[stream] = earliest;
    if (change_.at_step && *change_.at_step < earliest) {
      throw UsageError(
          fmt::format("step {} of '{}' has already begun; the earliest that can change is {}",
                      *change_.at_step, stream, earliest));
    }
    target.version.first_step = change_.at_step.value_or(earliest);
    for (const wire::Version& booked :
         run_state_.versions_from(stream, target.version.first_step)) {
      if (booked.first_step <= target.version.first_step) continue;
      result_.warnings += fmt::format(
          "operator {0} still takes over at step {1}; a change with --at-step {1} replaces it\n",
          booked.number, booked.first_step);
    }
    versions[stream] = target.version;
    result_.changes.push_back({stream, target.version.number, target.version.first_step});
  }
  phase_ = Phase::journalling;
  station_.journalling.run(
      [&run_state = run_state_, versions] {
        for (const auto& [stream, version] : versions) run_state.add_version(stream, version);
      },
      [this](std::future<void> journalled) {
        try {
          journalled.get();
          finish(nullptr);
        } catch (const std::exception&) {
          finish(std::current_exception());
        }
      });
}

void SwapCoordinator::finish(const std::exception_ptr& refusal) {
  // Whatever the outcome, new orders lift the fences.
  for (const auto& [stream, target] : std::exchange(targets_, {}))
    coordinator_.send_orders(stream, 0);
  coordinator_.hold_joins(false);
  refusal ? queue_.front()->answer.set_exception(refusal)
          : queue_.front()->answer.set_value(result_);
  queue_.pop_front();
  phase_ = Phase::idle;
}

}  // namespace jitstager::stager
