#include "stager/protocol/feature_coordinator.hpp"

namespace jitstager::stager {

FeatureCoordinator::FeatureCoordinator(uint64_t session, const event::ResumePointFound& opening,
                                       const Launch& launch, const PlacementSetting& setting,
                                       Outbox& out)
    : out_(out),
      session_(session),
      specializes_(launch.specializes),
      kernel_(launch.taps.strategy, launch.chooses_strategy) {
  // New taps will not bring the blocks that old ones left missing, so the spilled steps after such
  // a hole need wait no longer.
  const bool recovers = !opening.start.is_resumed && opening.start.first_step > 0;
  const action::RecallFeatures recall{session, opening.stream, opening.start.first_step, recovers};
  if (opening.awaits_rewind) {
    recall_after_rewind_ = recall;
  } else {
    start_recall(recall);
  }
  instruct(setting);
}

void FeatureCoordinator::start_recall(const action::RecallFeatures& recall) {
  is_recovering_ = recall.recovers;
  out_.add(recall);
}

std::optional<uint32_t> FeatureCoordinator::awaited_stager() const {
  return awaited_.empty() ? std::nullopt : std::optional(*awaited_.begin());
}

void FeatureCoordinator::note_first_timestep(int64_t timestep) {
  if (!recall_after_rewind_) return;
  recall_after_rewind_->rewind_to = timestep;
  start_recall(*std::exchange(recall_after_rewind_, std::nullopt));
  tune();
}

void FeatureCoordinator::publish(const features::FeatureSet& features, bool is_awaited) {
  out_.to_all(peer::FeaturesReady{session_, features, is_awaited});
  // Nothing is cooked with this copy, so it needs no ids or sites.
  features::FeatureSet light = features;
  light.ids = {};
  light.sites.clear();
  known_ = std::make_shared<features::PreparedFeatures>(std::move(light), known_);
}

void FeatureCoordinator::reduce(std::shared_ptr<const StoreRequest> step,
                                const wire::Version& version) {
  is_reducing_ = true;
  out_.add(action::ReduceFeatures{session_, std::move(step), version, known_});
}

bool FeatureCoordinator::take_result(const event::FeaturesReduced& result) {
  if (!result.queries.empty()) {
    awaited_ = {0};
    for (const uint32_t child : children_of(0, out_.stagers)) awaited_.insert(child);
    out_.to_all(peer::CountRanges{session_, known_->feature_set.step, result.queries});
    return false;
  }
  is_reducing_ = false;
  last_rounds_ = result.features.rounds;
  return true;
}

void FeatureCoordinator::hear(uint32_t stager, const peer::RangesCounted& counted) {
  merge(counts_, counted.counts);
  awaited_.erase(stager);
  if (awaited_.empty()) out_.add(action::RefineFeatures{session_, std::exchange(counts_, {})});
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
  if (specializes_) kernel_.observe(step);
  tune();
}

void FeatureCoordinator::instruct(const PlacementSetting& setting) {
  placement_.instruct(setting.placement, setting.max_overhead / 100);
  tune();
}

void FeatureCoordinator::tune() {
  const wire::Tuning tuning{recall_after_rewind_ ? wire::Placement::stager : placement_.placement(),
                            kernel_.variant()};
  if (std::exchange(tuning_, tuning) != tuning) out_.to_all(peer::Tuned{session_, tuning});
}

Json FeatureCoordinator::explanation() const {
  std::vector<std::string> folded;
  for (const auto& [name, bits] : kernel_.variant().folded) folded.push_back(name);
  return {{"placement", placement_.placement()},    {"placement_reason", placement_.reason()},
          {"strategy", kernel_.variant().strategy}, {"folded", folded},
          {"kernel_reason", kernel_.reason()},      {"specializations", kernel_.compilations()},
          {"refinement_rounds", last_rounds_},      {"stages", kernel_.stages()}};
}

}  // namespace jitstager::stager
