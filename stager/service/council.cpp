#include "stager/service/council.hpp"

#include "stager/pipeline/recover.hpp"

namespace jitstager::stager {

Council::Council(Station& station, Ledger& ledger, uint64_t session, std::string stream,
                 const PlacementWish& wish)
    : station_(station),
      ledger_(ledger),
      session_(session),
      stream_(std::move(stream)),
      kernel_(station.launch.taps.strategy, station.launch.chooses_strategy) {
  placement_.instruct(wish.placement, wish.max_overhead / 100);
}

void Council::open(uint64_t first_step, bool is_resumed, bool is_new) {
  first_step_ = first_step;
  is_resumed_ = is_resumed;
  awaits_rewind_ = is_new && ledger_.awaits_rewind(stream_, first_step);
  tune();
  if (!awaits_rewind_) recall(std::nullopt);
}

void Council::hear(const note::Began& began) {
  if (!std::exchange(awaits_rewind_, false)) return;
  tune();
  recall(began.timestep);
}

void Council::recall(std::optional<int64_t> rewind_to) {
  station_.storing.run(
      [&ledger = ledger_, &kernels = station_.kernels, stream = stream_, step = first_step_,
       is_resumed = is_resumed_, rewind_to] {
        // New taps will not bring what the old ones left incomplete, so the rest need wait no
        // longer.
        if (!is_resumed && step > 0) recover(ledger, kernels, {.stream = stream, .end = step});
        if (rewind_to) ledger.rewind(stream, step, *rewind_to);
        return ledger.recall(stream, step);
      },
      while_alive(*this, [this](std::future<features::Briefing> briefing) {
        try {
          publish(briefing.get());
        } catch (const std::exception& error) {
          station_.tell(0, note::Leave{session_,
                                       first_step_,
                                       {},
                                       "'" + stream_ + "' cannot be continued: " + error.what()});
        }
      }));
}

void Council::publish(const features::Briefing& briefing) {
  station_.tell_all(note::Briefed{session_, briefing});
  // Nothing is cooked with this copy, so it needs no ids or sites.
  features::Briefing light = briefing;
  light.ids = {};
  light.sites.clear();
  known_ = std::make_shared<features::Knowledge>(std::move(light));
}

void Council::convene(const Tally& tally, const wire::Version& version, Done done) {
  deliberation_ =
      std::make_shared<Deliberation>(tally, version, known_, station_.launch, station_.kernels);
  done_ = std::move(done);
  if (deliberation_->is_slow()) return advance({});
  std::promise<features::Probes> none;
  none.set_value({});
  conclude(none.get_future());
}

void Council::advance(features::Answers answers) {
  station_.deliberating.run(
      [deliberation = deliberation_, answers = std::move(answers)] {
        return deliberation->advance(answers);
      },
      while_alive(*this,
                  [this](std::future<features::Probes> outcome) { conclude(std::move(outcome)); }));
}

void Council::conclude(std::future<features::Probes> outcome) {
  std::promise<Findings> findings;
  try {
    if (features::Probes probes = outcome.get(); !probes.empty()) {
      answers_missing_ = station_.cohort.size();
      return station_.tell_all(note::Asked{session_, known_->briefing.step, std::move(probes)});
    }
    last_rounds_ = deliberation_->findings().rounds;
    publish(deliberation_->findings().briefing);
    findings.set_value(deliberation_->findings());
  } catch (const std::exception&) {
    findings.set_exception(std::current_exception());
  }
  deliberation_.reset();
  std::exchange(done_, nullptr)(findings.get_future());
}

void Council::hear(const note::Answered& answered) {
  merge(answers_, answered.answers);
  if (--answers_missing_ == 0) advance(std::exchange(answers_, {}));
}

void Council::observe(const Tally& tally, size_t stagers) {
  const files::StepSummary& summary = tally.summary;
  if (!summary.mismatch.empty()) return;
  const specializer::Observation step{
      .version = summary.version,
      .cooked_at = summary.placement == "mixed"
                       ? std::nullopt
                       : std::optional(Json(summary.placement).get<wire::Placement>()),
      .records_in = summary.records_in,
      .records_out = summary.records_out,
      .raw_bytes = static_cast<double>(summary.records_in * record_width(tally.input)),
      .cooked_bytes = static_cast<double>(summary.records_out * record_width(tally.schema)),
      .effort = tally.effort,
      .block_records = tally.effort_records,
      .interval = tally.began - tally.interval_began,
      .stagers = static_cast<uint32_t>(stagers),
      .cook_seconds = tally.cook_seconds,
      .pull_seconds = tally.timing.pulled};
  placement_.observe(step);
  kernel_.observe(step);
  tune();
}

void Council::instruct(const PlacementWish& wish) {
  placement_.instruct(wish.placement, wish.max_overhead / 100);
  tune();
}

void Council::tune() {
  const wire::Tuning tuning{awaits_rewind_ ? wire::Placement::stager : placement_.placement(),
                            kernel_.variant()};
  if (std::exchange(tuning_, tuning) != tuning) station_.tell_all(note::Tuned{session_, tuning});
}

Json Council::explanation() const {
  std::vector<std::string> folded;
  for (const auto& [name, bits] : kernel_.variant().folded) folded.push_back(name);
  return {{"placement", placement_.placement()},    {"placement_reason", placement_.reason()},
          {"strategy", kernel_.variant().strategy}, {"folded", folded},
          {"kernel_reason", kernel_.reason()},      {"specializations", kernel_.compilations()},
          {"refinement_rounds", last_rounds_}};
}

}  // namespace jitstager::stager
