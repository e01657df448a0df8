#include "stager/pipeline/whole_step.hpp"

namespace jitstager::stager {

CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::KnowledgePointer known, const Launch& launch, KernelShelf& kernels) {
  // It goes round a second time if the first only surveyed.
  while (true) {
    CookedStep step{.used = known};
    std::vector<wire::Table> subjects;
    for (const wire::Block& block : blocks) {
      CookedBlock cooked = cook(block, version, known, launch, kernels).value();
      &block == blocks.data() ? void(step.tally = cooked.tally) : step.tally.append(cooked.tally);
      step.tables.insert(step.tables.end(), cooked.tables.begin(), cooked.tables.end());
      step.writes.append(std::move(cooked.writes));
      if (cooked.tap_subjects) subjects.push_back(*cooked.tap_subjects);
      if (cooked.own_subjects) subjects.push_back(*cooked.own_subjects);
    }
    Deliberation deliberation(step.tally, version, known, launch, kernels);
    for (features::Probes probes = deliberation.advance({}); !probes.empty();) {
      features::Answers answers;
      for (const wire::Table& table : subjects) merge(answers, answer(probes, table));
      probes = deliberation.advance(answers);
    }
    step.findings = deliberation.findings();
    step.next = known = std::make_shared<features::Knowledge>(step.findings.briefing, known.get());
    if (!step.tally.is_surveyed) return step;
  }
}

}  // namespace jitstager::stager
