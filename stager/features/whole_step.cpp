#include "stager/features/whole_step.hpp"

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::stager {

CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels) {
  files::StepData data;
  const BlockSource source{blocks.size(), [&blocks](size_t b) { return blocks[b]; },
                           [&data](size_t b, const wire::Block& /*raw*/, CookedBlock& cooked) {
                             if (b == 0) data = {};
                             data.append(std::move(cooked.data));
                           }};
  CookedStep step = cook_step(source, version, std::move(known), launch, kernels);
  step.data = std::move(data);
  return step;
}

CookedStep cook_step(const BlockSource& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels) {
  // The loop runs again for as long as a pass only summarises the blocks.
  while (true) {
    CookedStep step{.used = known};
    std::vector<wire::Table> subjects;
    for (size_t b = 0; b < blocks.count; ++b) {
      const wire::Block block = blocks.load(b);
      CookedBlock cooked = cook(block, version, known, launch, kernels).value();
      if (b == 0) {
        step.metadata = cooked.metadata;
      } else {
        step.metadata.append(cooked.metadata);
      }
      if (cooked.tap_subjects) subjects.push_back(*cooked.tap_subjects);
      if (cooked.own_subjects) subjects.push_back(*cooked.own_subjects);
      blocks.take(b, block, cooked);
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

double time_kernel(const jit::Kernel& kernel, const wire::Version& version,
                   const wire::Frame& frame, const wire::Table& records,
                   const features::FeaturesPointer& features) {
  const jit::Setup setup(kernel, version, frame.rank, frame.step, frame.info, features, false);
  refuse_misfit(setup.misfit);
  const wire::Table buffers = wire::Table::allocate(kernel.compilation().buffers, records.rows);
  jit::Scratch scratch;
  const auto run = [&] {
    jit::Progress progress;
    const double start = posix::steady_time();
    kernel.run(setup.context(frame.step, frame.info), records.columns, records.rows,
               buffers.columns, INFINITY, scratch, progress);
    return posix::steady_time() - start;
  };
  run();
  return run();
}

}  // namespace jitstager::stager
