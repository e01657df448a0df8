// Works out a step's features from its tally, runs STEER, and writes the feature set that follows.
// Exact quantiles may take some rounds of questions to whoever holds the subjects, which the caller
// passes on.
#pragma once

#include "formats/files/step_header.hpp"
#include "jit/setup.hpp"
#include "specializer/quantile_search.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/cook/step_metadata.hpp"

namespace jitstager::stager {

struct StepFeatures {
  /// For the same step if it was only surveyed, and otherwise for the next.
  features::FeatureSet feature_set;
  std::map<std::string, double> features;  ///< The step's own, by label.
  uint32_t rounds = 0;                     ///< Of questions.
  uint64_t bytes_moved = 0;                ///< In their answers.
  wire::Faults steer_faults;
  /// Set if the step was filtered with an earlier quantile that is far from its own, and says how
  /// far.
  std::string stale_quantile;
};

JITSTAGER_DECLARE_JSON(StepFeatures);

/// One thread at a time uses it.
class FeatureReduction {
 public:
  /// `known` is the step's feature set.
  FeatureReduction(StepMetadata metadata, wire::Version version, features::FeaturesPointer known,
                   const Launch& launch, KernelCache& kernels);

  /// Whether advance() would run or compile a kernel.
  bool is_slow() const { return has_features_; }
  /// Takes all blocks' answers to the last probes, and returns the next; none once it is done.
  features::RangeQueries advance(const features::RangeCountsList& answers);
  const StepFeatures& step_features() const { return step_features_; }

 private:
  void open();
  void take_up(const jit::RequiredFeatures::Item& item);
  void check_used_quantile(const jit::RequiredFeatures::Item& item);
  features::RangeQueries open_questions();
  void steer();
  void note_ids();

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
  bool has_steered_ = false;
  StepFeatures step_features_;
};

}  // namespace jitstager::stager
