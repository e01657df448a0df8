// Computes a step's features from its merged summaries, runs STEER, and builds the next feature
// set. An exact quantile may need several rounds of range queries, which the caller forwards to the
// stagers and taps that hold the values.
#pragma once

#include "formats/files/step_header.hpp"
#include "jit/setup.hpp"
#include "specializer/top_search.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/cook/step_metadata.hpp"
#include "stager/features/trigger_windows.hpp"

namespace jitstager::stager {

struct StepFeatures {
  /// The features for the next step; or for this one, if its blocks were only summarised.
  features::FeatureSet feature_set;
  std::map<std::string, double> features;  ///< This step's own features, by label.
  uint32_t rounds = 0;                     ///< The rounds of range queries.
  uint64_t bytes_moved = 0;                ///< The bytes in the answers to those queries.
  wire::Faults steer_faults;
  /// Set if the step was filtered with an earlier quantile that is far from its own, and says how
  /// far.
  std::string stale_quantile;
  std::vector<files::SeriesValue> series;
  wire::Faults series_faults;
  std::vector<std::string> alerts;
  bool asks_to_stop = false;
  TriggerState trigger;
  bool is_triggered_by_hand = false;
  bool is_quiet = false;  ///< It is set later, as TriggerWindows decides.
};

JITSTAGER_DECLARE_JSON(StepFeatures);

/// The reduction of one step. In a live run it is on stager 0. One thread at a time may use it.
class FeatureReduction {
 public:
  /// `known` is the step's feature set.
  FeatureReduction(StepMetadata metadata, wire::Version version, features::FeaturesPointer known,
                   const Launch& launch, KernelCache& kernels);

  /// Whether advance() would run or compile a kernel.
  bool is_slow() const { return has_features_; }
  /// Takes all blocks' merged answers to the last queries, and returns the next queries. Start with
  /// no answers. Once it returns no queries, step_features() is complete.
  features::RangeQueries advance(const features::RangeCountsList& answers);
  const StepFeatures& step_features() const { return step_features_; }

 private:
  void open();
  void compute_or_search(const jit::RequiredFeatures::Item& item);
  void check_used_quantile(const jit::RequiredFeatures::Item& item);
  features::RangeQueries pending_queries();
  /// Runs what reads the step's own features: each SERIES, and STEER.
  void conclude();
  void steer(const jit::Arguments& given);
  void note_ids();
  void check_remembered_ids();
  void note_remembered();
  /// `has_fired` is the snippet's TRIGGER, if it has one and that has run.
  void note_trigger(std::optional<bool> has_fired);
  template <class Search>
  void learn(Search& search, const features::RangeCountsList& answers);

  StepMetadata metadata_;
  wire::Version version_;
  features::FeaturesPointer known_;
  const Launch& launch_;
  KernelCache& kernels_;
  bool has_features_;

  std::shared_ptr<const jit::Kernel> kernel_;
  jit::Arguments arguments_;
  jit::RequiredFeatures required_;
  std::map<std::string, specializer::QuantileSearch> searches_;  ///< By key.
  std::map<std::string, specializer::TopSearch> top_searches_;
  bool has_concluded_ = false;
  /// What the next step gets if this one has no records. Its own features then serve only its
  /// series and alerts.
  std::optional<features::FeatureSet> carried_over_;
  StepFeatures step_features_;
};

}  // namespace jitstager::stager
