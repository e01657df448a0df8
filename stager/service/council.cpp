#include "stager/service/council.hpp"

#include "stager/run/recover.hpp"

namespace jitstager::stager {

FeatureCoordinator::FeatureCoordinator(Station& station, RunState& run_state, uint64_t session,
                                       std::string stream, const PlacementSetting& spare_request)
    : station_(station),
      run_state_(run_state),
      session_(session),
      stream_(std::move(stream)),
      kernel_(station.launch.taps.strategy, station.launch.chooses_strategy) {
  placement_.instruct(spare_request.placement, spare_request.max_overhead / 100);
}

void FeatureCoordinator::open(uint64_t first_step, bool is_resumed, bool is_new) {
  first_step_ = first_step;
  is_resumed_ = is_resumed;
  awaits_rewind_ = is_new && run_state_.awaits_rewind(stream_, first_step);
  tune();
  if (!awaits_rewind_) recall(std::nullopt);
}

void FeatureCoordinator::hear(const note::Began& began) {
  if (!std::exchange(awaits_rewind_, false)) return;
  tune();
  recall(began.timestep);
}

void FeatureCoordinator::recall(std::optional<int64_t> rewind_to) {
  station_.storing.run(
      [&run_state = run_state_, &kernels = station_.kernels, stream = stream_, step = first_step_,
       is_resumed = is_resumed_, rewind_to] {
        // New taps will not bring what the old ones left incomplete, so the rest need wait no
        // longer.
        if (!is_resumed && step > 0) recover(run_state, kernels, {.stream = stream, .end = step});
        if (rewind_to) run_state.rewind(stream, step, *rewind_to);
        return run_state.recall(stream, step);
      },
      while_alive(*this, [this](std::future<features::FeatureSet> feature_set) {
        try {
          publish(feature_set.get());
        } catch (const std::exception& error) {
          station_.tell(0, note::Leave{session_,
                                       first_step_,
                                       {},
                                       "'" + stream_ + "' cannot be continued: " + error.what()});
        }
      }));
}

void FeatureCoordinator::publish(const features::FeatureSet& feature_set) {
  station_.tell_all(note::FeaturesReady{session_, feature_set});
  // Nothing is cooked with this copy, so it needs no ids or sites.
  features::FeatureSet light = feature_set;
  light.ids = {};
  light.sites.clear();
  known_ = std::make_shared<features::PreparedFeatures>(std::move(light));
}

void FeatureCoordinator::convene(const StepMetadata& metadata, const wire::Version& version,
                                 Done done) {
  reduction_ = std::make_shared<FeatureReduction>(metadata, version, known_, station_.launch,
                                                  station_.kernels);
  done_ = std::move(done);
  if (reduction_->is_slow()) return advance({});
  std::promise<features::RangeQueries> none;
  none.set_value({});
  conclude(none.get_future());
}

void FeatureCoordinator::advance(features::RangeCountsList answers) {
  station_.reducing.run([reduction = reduction_,
                         answers = std::move(answers)] { return reduction->advance(answers); },
                        while_alive(*this, [this](std::future<features::RangeQueries> outcome) {
                          conclude(std::move(outcome));
                        }));
}

void FeatureCoordinator::conclude(std::future<features::RangeQueries> outcome) {
  std::promise<StepFeatures> step_features;
  try {
    if (features::RangeQueries queries = outcome.get(); !queries.empty()) {
      answers_missing_ = station_.group.size();
      return station_.tell_all(note::Asked{session_, known_->feature_set.step, std::move(queries)});
    }
    last_rounds_ = reduction_->step_features().rounds;
    publish(reduction_->step_features().feature_set);
    step_features.set_value(reduction_->step_features());
  } catch (const std::exception&) {
    step_features.set_exception(std::current_exception());
  }
  reduction_.reset();
  std::exchange(done_, nullptr)(step_features.get_future());
}

void FeatureCoordinator::hear(const note::Answered& answered) {
  merge(answers_, answered.answers);
  if (--answers_missing_ == 0) advance(std::exchange(answers_, {}));
}

void FeatureCoordinator::observe(const StepMetadata& metadata, size_t stagers) {
  const files::StepSummary& summary = metadata.summary;
  if (!summary.mismatch.empty()) return;
  const specializer::Observation step{
      .version = summary.version,
      .cooked_at = summary.placement == "mixed"
                       ? std::nullopt
                       : std::optional(Json(summary.placement).get<wire::Placement>()),
      .records_in = summary.records_in,
      .records_out = summary.records_out,
      .raw_bytes = static_cast<double>(summary.records_in * record_width(metadata.input)),
      .cooked_bytes = static_cast<double>(summary.records_out * record_width(metadata.schema)),
      .kernel_cost = metadata.kernel_cost,
      .block_records = metadata.kernel_cost_records,
      .interval = metadata.began - metadata.interval_began,
      .stagers = static_cast<uint32_t>(stagers),
      .cook_seconds = metadata.cook_seconds,
      .pull_seconds = metadata.timing.pulled};
  placement_.observe(step);
  kernel_.observe(step);
  tune();
}

void FeatureCoordinator::instruct(const PlacementSetting& spare_request) {
  placement_.instruct(spare_request.placement, spare_request.max_overhead / 100);
  tune();
}

void FeatureCoordinator::tune() {
  const wire::Tuning tuning{awaits_rewind_ ? wire::Placement::stager : placement_.placement(),
                            kernel_.variant()};
  if (std::exchange(tuning_, tuning) != tuning) station_.tell_all(note::Tuned{session_, tuning});
}

Json FeatureCoordinator::explanation() const {
  std::vector<std::string> folded;
  for (const auto& [name, bits] : kernel_.variant().folded) folded.push_back(name);
  return {{"placement", placement_.placement()},    {"placement_reason", placement_.reason()},
          {"strategy", kernel_.variant().strategy}, {"folded", folded},
          {"kernel_reason", kernel_.reason()},      {"specializations", kernel_.compilations()},
          {"refinement_rounds", last_rounds_}};
}

}  // namespace jitstager::stager
