// Stager 0's part in a session's feedback: it turns each tallied step into the next feature set,
// asking the stagers for finer counts where need be, and tunes the taps by what the steps have
// cost.
#pragma once

#include <memory>

#include "specializer/kernel_planner.hpp"
#include "specializer/placement_planner.hpp"
#include "stager/run/run_state.hpp"
#include "stager/service/station.hpp"

namespace jitstager::stager {

/// The user's say in where an operator runs.
struct PlacementSetting {
  wire::Placement placement;
  double max_overhead;  ///< In percent.
};

class FeatureCoordinator : public std::enable_shared_from_this<FeatureCoordinator> {
 public:
  using Done = std::function<void(std::future<StepFeatures>)>;

  FeatureCoordinator(Station& station, RunState& run_state, uint64_t session, std::string stream,
                     const PlacementSetting& spare_request);

  /// Briefs the session's first step from the files of the steps before it. If the launch rewinds,
  /// that waits until the step's timestep is heard, and the taps send raw blocks meanwhile. Taps
  /// that have spilled before they met any stagers are both resumed and new.
  void open(uint64_t first_step, bool is_resumed, bool is_new);
  void hear(const note::Began& began);
  /// Whether the oldest step has been briefed, and is not being deliberated on.
  bool is_free() const { return known_ && !reduction_; }

  /// Deliberates on the oldest step, and has sent the feature set when `done` is called.
  void convene(const StepMetadata& metadata, const wire::Version& version, Done done);
  void hear(const note::Answered& answered);

  void observe(const StepMetadata& metadata, size_t stagers);
  void instruct(const PlacementSetting& spare_request);
  Json explanation() const;

 private:
  void recall(std::optional<int64_t> rewind_to);
  void advance(features::RangeCountsList answers);
  void conclude(std::future<features::RangeQueries> outcome);
  void publish(const features::FeatureSet& feature_set);
  void tune();

  Station& station_;
  RunState& run_state_;
  uint64_t session_;
  std::string stream_;
  uint64_t first_step_ = 0;
  bool is_resumed_ = false;
  bool awaits_rewind_ = false;
  features::FeaturesPointer known_;
  std::shared_ptr<FeatureReduction> reduction_;
  Done done_;
  features::RangeCountsList answers_;
  size_t answers_missing_ = 0;

  specializer::PlacementPlanner placement_;
  specializer::KernelPlanner kernel_;
  std::optional<wire::Tuning> tuning_;
  uint32_t last_rounds_ = 0;
};

}  // namespace jitstager::stager
