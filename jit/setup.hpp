// From a feature set to a kernel's arguments. Taps and stagers both decide here whether a step can
// be cooked with the features at hand, which is why they always decide alike.
#pragma once

#include "formats/features/feature_set.hpp"
#include "jit/kernel.hpp"

namespace jitstager::jit {

/// The features that an operator means, given its PARAMs' values.
struct RequiredFeatures {
  struct Item {
    Feature feature;
    double level = 0;   ///< Of a quantile.
    std::string key;    ///< In a feature set.
    std::string label;  ///< For people, as in "global_quantile(c_pe, 0.99)".
  };

  RequiredFeatures() = default;
  /// `scene` need have only the PARAMs among its arguments.
  RequiredFeatures(const Kernel& kernel, const KernelContext& context);

  /// Throws UsageError if a quantile's level is not from 0 to 1. Its NaN would reject every record.
  void check_levels() const;

  std::vector<Item> items;
  std::vector<std::string> site_keys;
};

struct Setup {
  /// For an operator that needs no feature set, `knowledge` may be null. With `same_step`, only the
  /// step's own features will do. Throws UsageError for a PARAM's bad value.
  Setup(const Kernel& kernel, const wire::Version& version, uint32_t rank, uint64_t step,
        const wire::StepInfo& info, features::FeaturesPointer known, bool same_step);

  KernelContext context(uint64_t step, const wire::StepInfo& info) const {
    return {step, info, arguments, &lookups, lacks_features};
  }

  features::FeaturesPointer prepared;
  Arguments arguments;
  RequiredFeatures required;
  Lookups lookups;
  /// The step must use its own features, so for now its blocks can only be surveyed.
  bool lacks_features = false;
  std::map<std::string, double> used;  ///< By label.

 private:
  void take_features(const Compilation& compilation, const wire::Box& box, bool same_step);
  void take_bounds(const Kernel& kernel, const KernelContext& context);
};

wire::NamedArguments name_arguments(const Compilation& compilation, const Arguments& arguments);

}  // namespace jitstager::jit
