#include "stager/features/whole_step.hpp"

namespace jitstager::stager {

CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels) {
  // The loop runs again for as long as a pass only summarises the blocks.
  while (true) {
    CookedStep step{.used = known};
    std::vector<wire::Table> subjects;
    for (const wire::Block& block : blocks) {
      CookedBlock cooked = cook(block, version, known, launch, kernels).value();
      if (&block == blocks.data()) {
        step.metadata = cooked.metadata;
      } else {
        step.metadata.append(cooked.metadata);
      }
      step.data.append(std::move(cooked.data));
      if (cooked.tap_subjects) subjects.push_back(*cooked.tap_subjects);
      if (cooked.own_subjects) subjects.push_back(*cooked.own_subjects);
    }
    FeatureReduction reduction(step.metadata, version, known, launch, kernels);
    for (features::RangeQueries queries = reduction.advance({}); !queries.empty();) {
      features::RangeCountsList answers;
      for (const wire::Table& table : subjects) merge(answers, answer(queries, table));
      queries = reduction.advance(answers);
    }
    step.step_features = reduction.step_features();
    step.next = known =
        std::make_shared<features::PreparedFeatures>(step.step_features.feature_set, known);
    if (!step.metadata.is_only_summarised) return step;
  }
}

}  // namespace jitstager::stager
