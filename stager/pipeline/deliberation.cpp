#include "stager/pipeline/deliberation.hpp"

#include <fmt/format.h>

#include <utility>

#include "specializer/statistics.hpp"
#include "stager/pipeline/cook.hpp"

namespace jitstager::stager {
namespace {

double statistic(const jit::Feature& feature, const Tally& tally) {
  const auto moments = [&]() -> const features::Moments& {
    return tally.survey->subjects.at(feature.subject);
  };
  switch (feature.kind) {
    case jit::Feature::Kind::kept: return static_cast<double>(tally.summary.records_out);
    case jit::Feature::Kind::min: return specializer::minimum(moments());
    case jit::Feature::Kind::max: return specializer::maximum(moments());
    case jit::Feature::Kind::sum: return specializer::sum(moments());
    case jit::Feature::Kind::mean: return specializer::mean(moments());
    case jit::Feature::Kind::stddev: return specializer::stddev(moments());
    default: return static_cast<double>(tally.survey->count);
  }
}

bool was_cooked(const Tally& tally) {
  return tally.problem.empty() && tally.summary.mismatch.empty() && tally.summary.records_in > 0;
}

}  // namespace

JITSTAGER_DEFINE_JSON(Findings, briefing, features, rounds, bytes_moved, steer_faults,
                      stale_quantile)

Deliberation::Deliberation(Tally tally, wire::Version version, features::KnowledgePointer known,
                           const Launch& launch, KernelShelf& kernels)
    : tally_(std::move(tally)),
      version_(std::move(version)),
      known_(std::move(known)),
      launch_(launch),
      kernels_(kernels),
      // Surveyed blocks wait for their features even if the step is bound to be a gap.
      has_features_(tally_.survey && (tally_.is_surveyed || was_cooked(tally_))) {
  const features::Briefing& earlier = known_->briefing;
  features::Briefing& next = findings_.briefing;
  next.is_own = tally_.is_surveyed;
  next.step = tally_.summary.step + (next.is_own ? 0 : 1);
  // What outlasts a step also outlasts a gap, but not an operator that has no use for it.
  if (!next.is_own && was_cooked(tally_)) return;
  next.steered = earlier.steered;
  next.assigned = earlier.assigned;
  next.id_column = earlier.id_column;
  next.ids_since = earlier.ids_since;
  next.adds_ids = true;
}

features::Probes Deliberation::advance(const features::Answers& answers) {
  if (!has_features_) return {};
  if (!kernel_) open();
  findings_.bytes_moved += payload_bytes(answers);
  for (auto& [key, search] : searches_) {
    for (const features::Answer& answer : answers) {
      if (search.probe()) search.learn(answer);
    }
  }
  features::Probes probes = open_questions();
  if (probes.empty() && !std::exchange(has_steered_, true)) {
    for (const jit::Agenda::Item& item : agenda_.items) {
      if (item.feature.kind != jit::Feature::Kind::kept)
        findings_.features[item.label] = findings_.briefing.values.at(item.key);
    }
    if (!tally_.is_surveyed) steer();
    probes = open_questions();
  }
  findings_.rounds += probes.empty() ? 0 : 1;
  return probes;
}

void Deliberation::open() {
  kernel_ = kernels_.kernel(
      plan_for_packed(version_.op, tally_.input, tally_.info, launch_.taps.strategy));
  arguments_ = jit::bind(kernel_->compilation().parameters, tally_.summary.parameters);
  agenda_ = jit::Agenda(*kernel_, {tally_.summary.step, tally_.info, arguments_});
  for (const jit::Agenda::Item& item : agenda_.items) {
    take_up(item);
    if (item.feature.kind == jit::Feature::Kind::quantile && !tally_.is_surveyed)
      check_used_quantile(item);
  }
  for (size_t s = 0; s < agenda_.site_keys.size(); ++s) {
    findings_.briefing.sites[agenda_.site_keys[s]] = tally_.survey->sites.at(s);
  }
  if (!tally_.is_surveyed) note_ids();
}

void Deliberation::take_up(const jit::Agenda::Item& item) {
  if (item.feature.kind != jit::Feature::Kind::quantile) {
    findings_.briefing.values[item.key] = statistic(item.feature, tally_);
    return;
  }
  const uint32_t subject = item.feature.subject;
  const auto [entry, is_new] =
      searches_.try_emplace(item.key, subject, kernel_->compilation().needs.weights(),
                            tally_.survey->subjects.at(subject), item.level);
  if (!is_new) return;
  for (const features::Answer& answer : tally_.survey->answers) {
    if (entry->second.probe()) entry->second.learn(answer);
  }
}

void Deliberation::check_used_quantile(const jit::Agenda::Item& item) {
  const features::Summary& survey = *tally_.survey;
  const jit::Compilation& compilation = kernel_->compilation();
  if (!survey.used.contains(item.label) || survey.used_step == tally_.summary.step ||
      !(compilation.has_filter || compilation.has_batch)) {
    return;
  }
  const double used = survey.used.at(item.label);
  const std::optional<double> level =
      specializer::level_if_far_off(used, item.level, item.feature.subject,
                                    survey.subjects.at(item.feature.subject), survey.answers);
  if (!level) return;
  findings_.stale_quantile = fmt::format(
      "{} was {} in the step before, and {:.3g}% of this step's values lie above that, not {:.3g}%",
      item.label, used, 100 * (1 - *level), 100 * (1 - item.level));
}

features::Probes Deliberation::open_questions() {
  features::Probes probes;
  for (const auto& [key, search] : searches_) {
    if (const auto probe = search.probe()) {
      probes.push_back(*probe);
      continue;
    }
    const auto& earlier = known_->briefing.values;
    findings_.briefing.values[key] = search.value();
    findings_.briefing.windows[key] =
        search.window(earlier.contains(key) ? std::optional(earlier.at(key)) : std::nullopt);
  }
  return probes;
}

void Deliberation::steer() {
  const jit::Compilation& compilation = kernel_->compilation();
  const jit::Needs& needs = compilation.needs;
  if (!needs.has_steer) return;
  jit::Arguments given = arguments_;
  for (const jit::Agenda::Item& item : agenda_.items) {
    given.push_back(std::bit_cast<uint64_t>(findings_.briefing.values.at(item.key)));
  }
  given.resize(compilation.arguments.size());
  const jit::Arguments steered =
      kernel_->steer({tally_.summary.step, tally_.info, given}, findings_.steer_faults);
  findings_.briefing.steered = describe(compilation.parameters, steered);
  findings_.briefing.assigned = version_.assigned;

  // If STEER has moved only a quantile's level, this step's values can still give the new quantile.
  const auto is_unmoved = [&](const jit::Summarised& summarised) {
    return std::ranges::all_of(summarised.parameters,
                               [&](uint32_t p) { return steered[p] == given[p]; });
  };
  if (needs.weight && !is_unmoved(*needs.weight)) return;
  const jit::Agenda next(*kernel_, {tally_.summary.step, tally_.info, steered});
  for (const jit::Agenda::Item& item : next.items) {
    if (item.feature.kind == jit::Feature::Kind::quantile &&
        is_unmoved(needs.subjects[item.feature.subject]))
      take_up(item);
  }
}

void Deliberation::note_ids() {
  const features::Briefing& earlier = known_->briefing;
  features::Briefing& next = findings_.briefing;
  next.id_column = kernel_->compilation().needs.id_column;
  next.adds_ids = !next.id_column.empty() && next.id_column == earlier.id_column;
  next.ids_since = next.adds_ids ? earlier.ids_since : tally_.summary.step;
  next.ids = features::IdSet::union_of(tally_.survey->kept_ids);
}

}  // namespace jitstager::stager
