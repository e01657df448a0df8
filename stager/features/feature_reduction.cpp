#include "stager/features/feature_reduction.hpp"

#include <fmt/format.h>

#include <utility>

#include "specializer/statistics.hpp"
#include "stager/cook/cook.hpp"

namespace jitstager::stager {
namespace {

/// After this many steps the remembered values are sent and stored whole, so that a restart need
/// not read the changes of all steps.
constexpr uint64_t snapshot_period = 256;
/// An estimate of a stager's memory for each id, and for each way in which it is remembered.
constexpr uint64_t bytes_per_remembered = 64;

double statistic(const jit::Feature& feature, const jit::FeatureUses& needs,
                 const StepMetadata& metadata) {
  const auto moments = [&]() -> const features::Moments& {
    return metadata.feature_summary->subjects.at(feature.subject);
  };
  switch (feature.kind) {
    case jit::Feature::Kind::kept: return static_cast<double>(metadata.summary.records_out);
    case jit::Feature::Kind::min: return specializer::minimum(moments());
    case jit::Feature::Kind::max: return specializer::maximum(moments());
    case jit::Feature::Kind::sum: return specializer::sum(moments());
    case jit::Feature::Kind::mean: return specializer::mean(moments());
    case jit::Feature::Kind::stddev: return specializer::stddev(moments());
    case jit::Feature::Kind::cov: {
      size_t place = 0;
      for (const jit::Feature& other : needs.features) {
        if (other.kind != feature.kind) continue;
        if (other.subject == feature.subject && other.second_subject == feature.second_subject)
          break;
        ++place;
      }
      return specializer::covariance(metadata.feature_summary->covariances.at(place));
    }
    default: return static_cast<double>(metadata.feature_summary->count);
  }
}

bool has_fitted(const StepMetadata& metadata) {
  return metadata.problem.empty() && metadata.summary.mismatch.empty();
}

bool was_cooked(const StepMetadata& metadata) {
  return has_fitted(metadata) && (metadata.summary.records_in > 0 || metadata.summarises_cells);
}

}  // namespace

JITSTAGER_DEFINE_JSON(TriggerState, has_fired, may_be_quiet, before)
JITSTAGER_DEFINE_JSON(StepFeatures, feature_set, features, rounds, bytes_moved, steer_faults,
                      stale_quantile, series, series_faults, alerts, asks_to_stop, trigger,
                      is_triggered_by_hand, is_quiet)

FeatureReduction::FeatureReduction(StepMetadata metadata, wire::Version version,
                                   features::FeaturesPointer known, const Launch& launch,
                                   KernelCache& kernels)
    : metadata_(std::move(metadata)),
      version_(std::move(version)),
      known_(std::move(known)),
      launch_(launch),
      kernels_(kernels),
      // Blocks that were only summarised wait for their features, even if the step will be a gap.
      has_features_(metadata_.feature_summary &&
                    (metadata_.is_only_summarised || has_fitted(metadata_))) {
  const features::FeatureSet& earlier = known_->feature_set;
  features::FeatureSet& next = step_features_.feature_set;
  next.is_own = metadata_.is_only_summarised;
  next.step = metadata_.summary.step + (next.is_own ? 0 : 1);
  next.triggered_until = earlier.triggered_until;
  if (!next.is_own) note_trigger(std::nullopt);
  // Steered values, kept ids and remembered values carry over a step that was not cooked. After a
  // cooked step, advance() sets only those that its operator uses.
  if (!next.is_own && was_cooked(metadata_)) return;
  next.steered = earlier.steered;
  next.assigned = earlier.assigned;
  next.id_column = earlier.id_column;
  next.ids_since = earlier.ids_since;
  next.adds_ids = true;
  next.remembered_since = earlier.remembered_since;
  if (!next.is_own) carried_over_ = next;
}

template <class Search>
void FeatureReduction::learn(Search& search, const features::RangeCountsList& answers) {
  for (const features::RangeCounts& answer : answers) {
    if (search.query()) search.learn(answer);
  }
}

features::RangeQueries FeatureReduction::advance(const features::RangeCountsList& answers) {
  if (!has_features_) return {};
  if (metadata_.feature_summary->pass == features::Pass::ids) {
    check_remembered_ids();
    return {};
  }
  if (!kernel_) open();
  step_features_.bytes_moved += payload_bytes(answers);
  for (auto& [key, search] : searches_) learn(search, answers);
  for (auto& [key, search] : top_searches_) learn(search, answers);
  features::RangeQueries queries = pending_queries();
  if (queries.empty() && !std::exchange(has_concluded_, true)) {
    if (!metadata_.is_only_summarised) conclude();
    queries = pending_queries();
  }
  step_features_.rounds += queries.empty() ? 0 : 1;
  if (!queries.empty()) return queries;
  // The series hold these, and a step that has no file then has nothing more to pass on.
  for (const jit::RequiredFeatures::Item& item : required_.items) {
    if (metadata_.is_only_summarised) break;
    if (item.feature.kind == jit::Feature::Kind::top) {
      for (const std::string& key : jit::keys_of_cut(item.key))
        step_features_.feature_set.values.erase(key);
    }
    const auto is_needed = [&item](const jit::RequiredFeatures::Item& other) {
      return other.key == item.key && !other.feature.is_only_for_series();
    };
    if (std::ranges::none_of(required_.items, is_needed))
      step_features_.feature_set.values.erase(item.key);
  }
  if (carried_over_) {
    carried_over_->triggered_until = step_features_.feature_set.triggered_until;
    step_features_.feature_set = *carried_over_;
  }
  return {};
}

void FeatureReduction::conclude() {
  jit::Arguments given = arguments_;
  for (const jit::RequiredFeatures::Item& item : required_.items) {
    const double value = step_features_.feature_set.values.at(item.key);
    given.push_back(std::bit_cast<uint64_t>(value));
    if (item.feature.kind != jit::Feature::Kind::kept && !item.feature.is_only_for_series() &&
        !carried_over_)
      step_features_.features[item.label] = value;
  }
  const jit::Compilation& compilation = kernel_->compilation();
  given.resize(compilation.arguments.size());
  const std::vector<double> values = kernel_->series(
      {metadata_.summary.step, metadata_.info, given}, step_features_.series_faults);
  // A TRIGGER that faults gives NaN, and so fires.
  if (compilation.needs.has_trigger) note_trigger(values.back() != 0);
  for (size_t s = 0; s < compilation.needs.series.size(); ++s)
    step_features_.series.push_back({compilation.needs.series[s], values[s]});
  if (compilation.needs.has_steer) steer(given);
}

void FeatureReduction::open() {
  kernel_ = kernels_.kernel(
      plan_for_packed(version_.op, metadata_.input, metadata_.info, launch_.taps.strategy));
  arguments_ = jit::bind(kernel_->compilation().parameters, metadata_.summary.parameters);
  required_ = jit::RequiredFeatures(*kernel_, {metadata_.summary.step, metadata_.info, arguments_});
  for (const jit::RequiredFeatures::Item& item : required_.items) {
    compute_or_search(item);
    if (item.feature.kind == jit::Feature::Kind::quantile && !metadata_.is_only_summarised)
      check_used_quantile(item);
  }
  for (size_t s = 0; s < required_.site_keys.size(); ++s) {
    step_features_.feature_set.sites[required_.site_keys[s]] =
        metadata_.feature_summary->sites.at(s);
  }
  if (metadata_.feature_summary->pass == features::Pass::whole)
    step_features_.feature_set.whole_keys =
        features::IdSet::union_of(metadata_.feature_summary->whole_keys);
  if (metadata_.is_only_summarised) return;
  note_ids();
  note_remembered();
}

void FeatureReduction::check_remembered_ids() {
  features::FeatureSet& own = step_features_.feature_set;
  own.has_only_checked_ids = true;
  own.windows = known_->feature_set.windows;
  const auto compilation = kernels_.compile(
      plan_for_packed(version_.op, metadata_.input, metadata_.info, launch_.taps.strategy));
  const std::vector<uint64_t> ids =
      features::RememberedUpdate::join(metadata_.feature_summary->remembered).present.values;
  const uint64_t needed = ids.size() * bytes_per_remembered * (compilation->needs.given.size() + 1);
  if (const auto repeat = std::ranges::adjacent_find(ids); repeat != ids.end()) {
    own.mismatch = "the snippet remembers values by id, and an id comes more than once in a step";
  } else if (needed > launch_.stager_memory) {
    own.mismatch = fmt::format(
        "the snippet remembers values for more ids than --stager-memory has room for, which is {}",
        launch_.stager_memory / (needed / ids.size()));
  }
}

void FeatureReduction::note_remembered() {
  if (!kernel_->compilation().needs.remembers()) return;
  features::FeatureSet& next = step_features_.feature_set;
  next.remembered_since = known_->feature_set.remembered_since.value_or(metadata_.summary.step);
  next.remembered = features::RememberedUpdate::join(metadata_.feature_summary->remembered);
  if (known_->remembered && next.step % snapshot_period == 0)
    next.remembered =
        known_->remembered->updated(*next.remembered, features::longest_absence).snapshot();
}

void FeatureReduction::note_trigger(std::optional<bool> has_fired) {
  const files::StepSummary& step = metadata_.summary;
  const auto repeated = launch_.triggered_steps.find(step.stream);
  step_features_.is_triggered_by_hand =
      step.triggered_by_hand ||
      (repeated != launch_.triggered_steps.end() && repeated->second.contains(step.step));
  TriggerState& trigger = step_features_.trigger;
  std::optional<uint64_t>& until = step_features_.feature_set.triggered_until;
  until = known_->feature_set.triggered_until;
  trigger.has_fired = has_fired.value_or(false) || step_features_.is_triggered_by_hand;
  if (trigger.has_fired)
    until = std::max(until.value_or(0), step.step + version_.op.steps_of("after"));
  trigger.may_be_quiet =
      (has_fired || version_.op.has_window()) && has_fitted(metadata_) && !(until >= step.step);
  trigger.before = version_.op.steps_of("before");
  if (until <= step.step) until.reset();
}

void FeatureReduction::compute_or_search(const jit::RequiredFeatures::Item& item) {
  const features::FeatureSet& earlier = known_->feature_set;
  if (item.feature.has_level() && earlier.is_own && earlier.values.contains(item.key)) {
    // An earlier pass over this step has found it.
    for (const std::string& key : jit::keys_of_cut(item.key)) {
      if (earlier.values.contains(key))
        step_features_.feature_set.values[key] = earlier.values.at(key);
    }
    step_features_.feature_set.windows[item.key] = earlier.windows.at(item.key);
    return;
  }
  if (item.feature.kind == jit::Feature::Kind::top) {
    const jit::FeatureUses& needs = kernel_->compilation().needs;
    const auto place = std::ranges::count_if(
        std::span(required_.items.data(), &item - required_.items.data()),
        [](const auto& other) { return other.feature.kind == jit::Feature::Kind::top; });
    learn(top_searches_
              .try_emplace(item.key, item.feature.subject, needs.tie_order().value(),
                           metadata_.feature_summary->tops.at(place), item.level)
              .first->second,
          metadata_.feature_summary->answers);
    return;
  }
  if (item.feature.kind != jit::Feature::Kind::quantile) {
    step_features_.feature_set.values[item.key] =
        statistic(item.feature, kernel_->compilation().needs, metadata_);
    return;
  }
  const uint32_t subject = item.feature.subject;
  const auto [entry, is_new] =
      searches_.try_emplace(item.key, subject, kernel_->compilation().needs.weights(),
                            metadata_.feature_summary->subjects.at(subject), item.level);
  if (is_new) learn(entry->second, metadata_.feature_summary->answers);
}

void FeatureReduction::check_used_quantile(const jit::RequiredFeatures::Item& item) {
  const features::Summary& feature_summary = *metadata_.feature_summary;
  const jit::Compilation& compilation = kernel_->compilation();
  if (!feature_summary.used.contains(item.label) ||
      feature_summary.used_step == metadata_.summary.step ||
      !(compilation.has_filter || compilation.has_batch)) {
    return;
  }
  const double used = feature_summary.used.at(item.label);
  const std::optional<double> level = specializer::level_if_far_off(
      used, item.level, item.feature.subject, feature_summary.subjects.at(item.feature.subject),
      feature_summary.answers);
  if (!level) return;
  step_features_.stale_quantile = fmt::format(
      "{} was {} in the step before, and {:.3g}% of this step's values lie above that, not {:.3g}%",
      item.label, used, 100 * (1 - *level), 100 * (1 - item.level));
}

features::RangeQueries FeatureReduction::pending_queries() {
  features::RangeQueries queries;
  for (const auto& [key, search] : searches_) {
    if (const auto query = search.query()) {
      queries.push_back(*query);
      continue;
    }
    const auto& earlier = known_->feature_set.values;
    step_features_.feature_set.values[key] = search.value();
    step_features_.feature_set.windows[key] =
        search.window(earlier.contains(key) ? std::optional(earlier.at(key)) : std::nullopt);
  }
  for (const auto& [key, search] : top_searches_) {
    if (const auto query = search.query()) {
      queries.push_back(*query);
      continue;
    }
    const auto keys = jit::keys_of_cut(key);
    for (size_t part = 0; part < keys.size(); ++part)
      step_features_.feature_set.values[keys[part]] = search.cut()[part];
    step_features_.feature_set.windows[key] = search.window(std::nullopt);
  }
  return queries;
}

void FeatureReduction::steer(const jit::Arguments& given) {
  const jit::Compilation& compilation = kernel_->compilation();
  const jit::FeatureUses& needs = compilation.needs;
  const jit::Steered result = kernel_->steer({metadata_.summary.step, metadata_.info, given});
  const jit::Arguments& steered = result.arguments;
  step_features_.steer_faults = result.faults;
  step_features_.alerts = result.alerts;
  step_features_.asks_to_stop = result.asks_to_stop;
  step_features_.feature_set.steered = describe(compilation.parameters, steered);
  step_features_.feature_set.assigned = version_.assigned;

  // If STEER has moved only a quantile's level, this step's values can still give the new quantile.
  const auto is_unmoved = [&](const jit::Summarised& summarised) {
    return std::ranges::all_of(summarised.parameters,
                               [&](uint32_t p) { return steered[p] == given[p]; });
  };
  if (needs.weight && !is_unmoved(*needs.weight)) return;
  const jit::RequiredFeatures next(*kernel_, {metadata_.summary.step, metadata_.info, steered});
  for (const jit::RequiredFeatures::Item& item : next.items) {
    if (item.feature.kind == jit::Feature::Kind::quantile &&
        is_unmoved(needs.subjects[item.feature.subject]))
      compute_or_search(item);
  }
}

void FeatureReduction::note_ids() {
  const features::FeatureSet& earlier = known_->feature_set;
  features::FeatureSet& next = step_features_.feature_set;
  next.id_column = kernel_->compilation().needs.id_column;
  next.adds_ids = !next.id_column.empty() && next.id_column == earlier.id_column;
  next.ids_since = next.adds_ids ? earlier.ids_since : metadata_.summary.step;
  next.ids = features::IdSet::union_of(metadata_.feature_summary->kept_ids);
}

}  // namespace jitstager::stager
