#include "jit/plan.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "formats/posix/error.hpp"
#include "formats/wire/data/json.hpp"
#include "jit/parameters.hpp"

namespace jitstager::jit {

JITSTAGER_DEFINE_JSON(KernelPlan, op, layout, strategy, cpu, listing, checked, guess_columns,
                      folded, stages)
JITSTAGER_DEFINE_JSON(Summarised, name, fingerprint, parameters)
JITSTAGER_DEFINE_JSON(Feature, kind, subject, second_subject, is_for_records, is_for_profile,
                      is_for_steer)
JITSTAGER_DEFINE_JSON(GivenValue, kind, subject, feature)
JITSTAGER_DEFINE_JSON(Unwrapping, positions, is_given, images)
JITSTAGER_DEFINE_JSON(ProfileUse, name, subject, axes)
JITSTAGER_DEFINE_JSON(FeatureUses, subjects, weight, sites, features, histograms, id_column,
                      has_steer, steers_parameters, profiles, series, alerts, given, unwrapping,
                      whole, has_trigger, lists_ids)
JITSTAGER_DEFINE_JSON(Parameter, name, type, is_bool, initial)
JITSTAGER_DEFINE_JSON(Condition, column, lo, hi, terms, needs_all)
JITSTAGER_DEFINE_JSON(ColumnUse, is_loaded, copied_to)
JITSTAGER_DEFINE_JSON(Compilation, outcome, diagnostics, parameters, output, new_columns,
                      columns_read, column_uses, has_filter, has_batch, has_schedule, pair_columns,
                      condition, needs, arguments, attributes, buffers, source, source_hash, object,
                      listing, seconds, plan_hash, tests)

KernelPlan plan_for(const wire::Operator& op, const wire::Layout& layout,
                    const wire::Variant& variant) {
  return {.op = op,
          .layout = layout,
          .strategy = variant.strategy,
          .folded = variant.folded,
          .stages = variant.stages};
}

std::string identity(const KernelPlan& plan) {
  KernelPlan relevant = plan;
  // An expression has no PARAM lines, so the names given to --set are its declarations,
  // and the values choose their types.
  if (!plan.op.is_expression) relevant.op.parameters.clear();
  for (auto& [name, value] : relevant.op.parameters) value = type_in_expression(value);
  relevant.op.fields = plan.op.fields_for_kernel();
  relevant.op.transforms.clear();
  std::erase_if(relevant.op.selection, [](const auto& option) { return option.first != "whole"; });
  relevant.op.arrays.clear();
  relevant.op.region.clear();
  return encode(relevant);
}

std::string hash_of(const KernelPlan& plan) {
  const std::string bytes = identity(plan);
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

void Compilation::require_made_for(const KernelPlan& plan) const {
  if (plan_hash != hash_of(plan))
    throw Error("the compiler gave a kernel for another snippet or layout than " + plan.op.file);
}

Compilation Compilation::refusal(std::string diagnostics) {
  return {.outcome = Outcome::refused, .diagnostics = std::move(diagnostics)};
}

std::string encode(const KernelPlan& plan) { return to_binary(plan); }
std::string encode(const Compilation& compilation) { return to_binary(compilation); }
KernelPlan decode_plan(std::string_view bytes) { return from_binary(bytes); }
Compilation decode_compilation(std::string_view bytes) { return from_binary(bytes); }

}  // namespace jitstager::jit
