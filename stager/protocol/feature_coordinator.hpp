// Merges the stagers' summaries of step N into the features that step N+1 will use, and asks them
// for finer counts where a quantile needs those. It also tunes the taps by what the steps have
// cost. It runs on stager 0, and there is one for each session.
#pragma once

#include "specializer/kernel_planner.hpp"
#include "specializer/placement_planner.hpp"
#include "stager/protocol/actions.hpp"

namespace jitstager::stager {

/// What the user has said about where an operator runs.
struct PlacementSetting {
  wire::Placement placement;
  double max_overhead;  ///< In percent.
};

class FeatureCoordinator {
 public:
  /// Has the first step's features read from the files of the steps before it. Under --rewind that
  /// waits until the step's timestep is heard, and the taps send raw blocks meanwhile.
  FeatureCoordinator(uint64_t session, const event::ResumePointFound& opening, const Launch& launch,
                     const PlacementSetting& setting, Outbox& out);

  /// Whether the oldest step has its features, and no reduction is under way.
  bool is_free() const { return known_ && !is_reducing_; }
  /// Whether spilled steps are being stored, on the way to the first step's features.
  bool is_recovering() const { return is_recovering_; }
  void note_recalled() { is_recovering_ = false; }
  /// The first stager whose counts are still awaited, if any.
  std::optional<uint32_t> awaited_stager() const;

  void note_first_timestep(int64_t timestep);
  /// Sends features to all stagers.
  void publish(const features::FeatureSet& features, bool is_awaited = false);
  void reduce(std::shared_ptr<const StoreRequest> step, const wire::Version& version);
  /// Returns false if the reduction needs another round, which it has then started. Otherwise the
  /// caller is to publish its feature set.
  bool take_result(const event::FeaturesReduced& result);
  void hear(uint32_t stager, const peer::RangesCounted& counted);

  /// Learns from a step that has been cooked by this many stagers.
  void observe(const StepMetadata& metadata, size_t stagers);
  void instruct(const PlacementSetting& setting);
  /// For `status --explain`.
  Json explanation() const;

 private:
  void start_recall(const action::RecallFeatures& recall);
  void tune();

  Outbox& out_;
  uint64_t session_;
  bool specializes_;
  std::optional<action::RecallFeatures> recall_after_rewind_;
  features::FeaturesPointer known_;
  bool is_reducing_ = false;
  bool is_recovering_ = false;
  features::RangeCountsList counts_;
  std::set<uint32_t> awaited_;
  uint32_t last_rounds_ = 0;
  specializer::PlacementPlanner placement_;
  specializer::KernelPlanner kernel_;
  std::optional<wire::Tuning> tuning_;
};

}  // namespace jitstager::stager
