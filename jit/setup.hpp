// Turns a step's feature set into a kernel's arguments. Taps and stagers both use this code to
// decide whether a step can be cooked with the features at hand, so they always agree.
#pragma once

#include "formats/features/feature_set.hpp"
#include "formats/features/summary.hpp"
#include "jit/kernel.hpp"

namespace jitstager::jit {

/// The features that an operator needs, given its PARAMs' values.
struct RequiredFeatures {
  struct Item {
    Feature feature;
    double level = 0;   ///< Only for a quantile and for top().
    std::string key;    ///< The key under which a feature set holds it.
    std::string label;  ///< For people, as in "global_quantile(c_pe, 0.99)".
  };

  RequiredFeatures() = default;
  /// `context.arguments` needs to hold only the PARAMs.
  RequiredFeatures(const Kernel& kernel, const KernelContext& context);

  /// Finds a quantile whose level is not from 0 to 1. Its NaN would reject every record.
  /// Also finds a profile to which the PARAMs alone give too many bins.
  Misfit misfit() const;

  std::vector<Item> items;
  std::vector<std::string> site_keys;
  std::vector<std::string> subject_keys;

 private:
  Misfit too_many_bins_;
};

constexpr const char* listed_without_ids = "the snippet uses listed(), so it needs --ids-from";

/// The keys under which a feature set says where the top ends, as specializer::TopSearch gives it.
inline std::array<std::string, 3> keys_of_cut(const std::string& key) {
  return {key, key + " high", key + " low"};
}

/// Everything that a kernel needs, apart from the records, to run on one rank's block of one step.
struct Setup {
  /// `known` may be null if the operator needs no feature set. With `same_step`, only features
  /// computed from the step itself are accepted. Check `misfit` before any other use.
  Setup(const Kernel& kernel, const wire::Version& version, uint32_t rank, uint64_t step,
        const wire::StepInfo& info, features::FeaturesPointer known, bool same_step);

  KernelContext context(uint64_t step, const wire::StepInfo& info) const {
    return {step, info, arguments, &lookups, pass >= features::Pass::features};
  }

  Misfit misfit;  ///< It tells of a PARAM's bad value, or of a profile's.
  features::FeaturesPointer prepared;
  Arguments arguments;
  RequiredFeatures required;
  Lookups lookups;
  /// The feature set lacks something that the kernel needs. The block must first have a summary
  /// pass, and is cooked once the step's own features have been computed from that.
  bool lacks_features = false;
  features::Pass pass = features::Pass::final;  ///< Which pass that is.
  std::map<std::string, double> used;           ///< The features given to the kernel, by label.
  std::optional<uint64_t> used_step;  ///< The step that those, and the sites of near(), describe.

 private:
  void choose_pass(const Compilation& compilation, const wire::Box& box, bool same_step);
  bool has_all_usual(const features::FeatureSet& feature_set) const;
  void take_features(const Compilation& compilation, const wire::Box& box, bool same_step);
  void take_histogram_bounds(const Kernel& kernel, const KernelContext& context);
  void take_profile_bounds(const Kernel& kernel, const KernelContext& context);
};

wire::NamedArguments name_arguments(const Compilation& compilation, const Arguments& arguments);

}  // namespace jitstager::jit
