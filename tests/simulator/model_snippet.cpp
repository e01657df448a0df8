#include "tests/simulator/model_snippet.hpp"

#include <ranges>

namespace jitstager::simulator {
namespace {

const std::string remembered_key = "last change";

bool changes_in(uint64_t step, uint64_t id) { return (step + id) % 3 == 0; }

}  // namespace

features::Pass pass_with(const Scenario& scenario, const features::FeatureSet& given) {
  if (scenario.remembers && !given.is_own) return features::Pass::ids;
  const bool has_own_values = given.is_own && !given.has_only_checked_ids;
  return scenario.launch.taps.same_step && !has_own_values ? features::Pass::features
                                                           : features::Pass::final;
}

features::Summary remember(const wire::Frame& block, features::Pass pass,
                           const features::FeatureSet& given,
                           const features::RememberedTable* table) {
  const std::array<uint64_t, 1> ids{(block.rank + block.step / 2) % block.ranks};
  features::RememberedUpdate update{.present = {{ids[0]}}};
  if (pass != features::Pass::ids) {
    const features::RememberedTable nothing;
    const double found = (table != nullptr ? *table : nothing).look_up(remembered_key, ids)[0];
    const auto wanted = given.values.find(std::to_string(ids[0]));
    if (wanted == given.values.end() ? !features::is_no_value(found) : found != wanted->second)
      fail("rank {} remembers a wrong value, {}, in step {}", block.rank, found, block.step);
    features::IdValues& changed = update.changed[remembered_key];
    if (changes_in(block.step, ids[0])) changed.add(ids[0], static_cast<double>(block.step));
  }
  return {.pass = pass, .remembered = {update}};
}

void carry_remembered(const stager::StepMetadata& step, const features::FeatureSet& used,
                      features::FeatureSet& next) {
  next.values = used.values;
  next.remembered_since = used.remembered_since;
  next.has_only_checked_ids = next.is_own && !used.is_own;
  if (!step.problem.empty()) return;
  auto update = features::RememberedUpdate::join(step.feature_summary.value().remembered);
  const uint64_t records = step.summary.records_in;
  if (!std::ranges::equal(update.present.values, std::views::iota(uint64_t{0}, records)))
    fail("a pass over step {} has not seen each id once", step.summary.step);
  if (next.is_own) return;
  next.remembered_since = used.remembered_since.value_or(step.summary.step);
  next.remembered = std::move(update);
  for (uint64_t id = 0; id < records; ++id) {
    if (changes_in(step.summary.step, id))
      next.values[std::to_string(id)] = static_cast<double>(step.summary.step);
  }
}

}  // namespace jitstager::simulator
