#include "jit/setup.hpp"

#include <fmt/format.h>

#include "formats/features/summary.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "jit/default_arithmetic.hpp"

namespace jitstager::jit {
namespace {

std::string key_of(const Summarised& summarised, const Arguments& arguments) {
  std::string key = summarised.fingerprint;
  for (const uint32_t p : summarised.parameters) key += fmt::format(":{:x}", arguments[p]);
  return key;
}

/// Sets three arguments from the lo, hi and bins that the snippet has given.
void set_bounds(const double* given, double max_bins, uint64_t* arguments) {
  // Equal bounds are widened as numpy widens them.
  const double margin = given[0] == given[1] ? 0.5 : 0;
  std::array<double, 3> bounds{given[0] - margin, given[1] + margin,
                               std::fmin(std::fmax(std::floor(given[2]), 1), max_bins)};
  if (!(bounds[0] < bounds[1]) || std::isinf(bounds[1] - bounds[0])) bounds[0] = bounds[1] = NAN;
  std::memcpy(arguments, bounds.data(), sizeof bounds);
}

}  // namespace

RequiredFeatures::RequiredFeatures(const Kernel& kernel, const KernelContext& context) {
  const Compilation& compilation = kernel.compilation();
  const FeatureUses& needs = compilation.needs;
  Arguments arguments = context.arguments;
  arguments.resize(compilation.arguments.size());
  const std::vector<double> levels = kernel.evaluate({context.step, context.info, arguments});
  const std::string weight = needs.weight ? " by " + key_of(*needs.weight, arguments) : "";
  for (const Feature& feature : needs.features) {
    const size_t f = items.size();
    Item item{feature, levels[f], std::string(feature.word()),
              compilation.arguments[compilation.parameters.size() + f]};
    if (feature.has_subject()) item.key += " " + key_of(needs.subjects[feature.subject], arguments);
    if (feature.kind == Feature::Kind::cov)
      item.key += " " + key_of(needs.subjects[feature.second_subject], arguments);
    if (feature.has_level()) {
      const std::string level = std::isnan(item.level) ? "nan" : fmt::to_string(item.level);
      item.key += " " + level;
      // The subject may be an expression, with commas of its own.
      const size_t comma =
          item.label.find(',', item.label.find('(') + needs.subjects[feature.subject].name.size());
      item.label = fmt::format("{}, {})", item.label.substr(0, comma), level);
    }
    item.key += weight;
    items.push_back(std::move(item));
  }
  for (const Summarised& subject : needs.subjects)
    subject_keys.push_back(key_of(subject, arguments));
  for (const Summarised& sites : needs.sites)
    site_keys.push_back(key_of(sites, arguments) + weight);
  if (std::ranges::any_of(needs.features, &Feature::is_for_profile)) return;
  for (size_t p = 0; p < needs.profiles.size() && too_many_bins_.empty(); ++p) {
    std::vector<double> bins;
    for (size_t at = needs.profile_bounds(p); at < needs.profile_bounds(p + 1); at += 3)
      bins.push_back(std::isfinite(levels[at + 2]) ? std::max(levels[at + 2], 1.0) : 1);
    too_many_bins_ = needs.profiles[p].objection_to(bins);
  }
}

Misfit RequiredFeatures::misfit() const {
  for (const Item& item : items) {
    if (item.level >= 0 && item.level <= 1) continue;
    return "the PARAMs ask for " + item.label +
           (item.feature.kind == Feature::Kind::top ? ", but the fraction of top()"
                                                    : ", but a quantile's level") +
           " is from 0 to 1, so 99% is 0.99";
  }
  return too_many_bins_;
}

Setup::Setup(const Kernel& kernel, const wire::Version& version, uint32_t rank, uint64_t step,
             const wire::StepInfo& info, features::FeaturesPointer known, bool same_step)
    : prepared(std::move(known)) {
  const DefaultArithmetic arithmetic;
  const Compilation& compilation = kernel.compilation();
  const auto values = compilation.needs.steers_parameters ? prepared->parameters_for(version, rank)
                                                          : version.for_rank(rank).parameters;
  misfit = parameters_misfit(compilation.parameters, values);
  if (!misfit.empty()) return;
  arguments = jit::bind(compilation.parameters, values);
  if (compilation.needs.lists_ids) {
    if (!version.op.selection.contains("ids-from")) misfit = listed_without_ids;
    if (!misfit.empty()) return;
    lookups.listed =
        features::SortedIds::decode(from_hex(version.op.selected(wire::listed_ids_key))).values;
  }
  if (compilation.needs.is_empty()) return;
  required = RequiredFeatures(kernel, context(step, info));
  misfit = required.misfit();
  if (!misfit.empty()) return;
  arguments.resize(compilation.arguments.size());
  if (compilation.needs.needs_feature_set()) choose_pass(compilation, info.box, same_step);
  if (!misfit.empty()) return;
  take_histogram_bounds(kernel, context(step, info));
  if (!lacks_features) take_profile_bounds(kernel, context(step, info));
}

void Setup::choose_pass(const Compilation& compilation, const wire::Box& box, bool same_step) {
  using features::Pass;
  const features::FeatureSet& feature_set = prepared->feature_set;
  misfit = feature_set.mismatch;
  if (compilation.needs.remembers() && !feature_set.is_own) {
    pass = Pass::ids;
  } else {
    take_features(compilation, box, same_step);
    if (!compilation.needs.whole.empty() && !feature_set.whole_keys) pass = Pass::whole;
    if (lacks_features) pass = Pass::features;
  }
  lacks_features = pass != Pass::final;
}

/// Whether the feature set has all that --features lets come from the step before.
bool Setup::has_all_usual(const features::FeatureSet& feature_set) const {
  return std::ranges::all_of(required.items,
                             [&](const RequiredFeatures::Item& item) {
                               return !item.feature.is_for_records ||
                                      item.feature.is_always_own() ||
                                      feature_set.values.contains(item.key);
                             }) &&
         std::ranges::all_of(required.site_keys, [&](const std::string& key) {
           return feature_set.sites.contains(key);
         });
}

void Setup::take_features(const Compilation& compilation, const wire::Box& box, bool same_step) {
  const features::FeatureSet& feature_set = prepared->feature_set;
  const features::PreparedFeatures* own =
      feature_set.is_own && !feature_set.has_only_checked_ids ? prepared.get() : nullptr;
  const features::PreparedFeatures* usual =
      feature_set.is_own ? prepared->before.get() : prepared.get();
  if (same_step || usual == nullptr || !has_all_usual(usual->feature_set)) usual = own;
  const auto note_use = [&](const features::PreparedFeatures* from) {
    if (from != own) used_step = feature_set.step - 1;
    if (!used_step) used_step = feature_set.step;
  };
  for (size_t f = 0; f < required.items.size(); ++f) {
    const auto& [feature, level, key, label] = required.items[f];
    if (!feature.is_for_cooking()) continue;
    const auto* from = feature.is_for_records && !feature.is_always_own() ? usual : own;
    lacks_features = from == nullptr || !from->feature_set.values.contains(key) ||
                     (feature.is_for_profile && own == nullptr);
    if (lacks_features) return;
    note_use(from);
    used[label] = from->feature_set.values.at(key);
    arguments[compilation.parameters.size() + f] = std::bit_cast<uint64_t>(used[label]);
  }
  for (const std::string& key : required.site_keys) {
    lacks_features = usual == nullptr || !usual->feature_set.sites.contains(key);
    if (lacks_features) return;
    note_use(usual);
    auto& search = lookups.sites.emplace_back();
    if (!usual->feature_set.sites.at(key).are_too_many())
      search.emplace(usual->point_sets.at(key), box);
  }
  if (feature_set.id_column == compilation.needs.id_column) lookups.ids = feature_set.ids;
}

void Setup::take_histogram_bounds(const Kernel& kernel, const KernelContext& context) {
  const FeatureUses& needs = kernel.compilation().needs;
  if (needs.histograms.empty()) return;
  const size_t parameters = kernel.compilation().parameters.size();
  const std::vector<double> values = kernel.evaluate(context);
  for (size_t at = needs.histogram_bounds(0); at < needs.profile_bounds(0); at += 3)
    set_bounds(&values[at], features::Histogram::max_bins, &arguments[parameters + at]);
}

void Setup::take_profile_bounds(const Kernel& kernel, const KernelContext& context) {
  const FeatureUses& needs = kernel.compilation().needs;
  if (needs.profiles.empty()) return;
  const size_t parameters = kernel.compilation().parameters.size();
  // A profile sees the step's own features, even where a filter sees those of the step before.
  Arguments own = arguments;
  for (size_t f = 0; f < required.items.size(); ++f) {
    if (const RequiredFeatures::Item& item = required.items[f]; item.feature.is_for_profile)
      own[parameters + f] = std::bit_cast<uint64_t>(prepared->feature_set.values.at(item.key));
  }
  const std::vector<double> values = kernel.evaluate({context.step, context.info, own});
  for (size_t p = 0; p < needs.profiles.size() && misfit.empty(); ++p) {
    std::vector<double> bins;
    for (size_t at = needs.profile_bounds(p); at < needs.profile_bounds(p + 1); at += 3) {
      set_bounds(&values[at], features::Profile::max_bins, &arguments[parameters + at]);
      bins.push_back(values[at + 2]);
    }
    misfit = needs.profiles[p].objection_to(bins);
  }
}

wire::NamedArguments name_arguments(const Compilation& compilation, const Arguments& arguments) {
  wire::NamedArguments named;
  for (size_t a = 0; a < arguments.size(); ++a) named[compilation.arguments[a]] = arguments[a];
  return named;
}

}  // namespace jitstager::jit
