#include "jit/setup.hpp"

#include <fmt/format.h>

#include "formats/features/summary.hpp"
#include "formats/posix/error.hpp"
#include "jit/default_arithmetic.hpp"

namespace jitstager::jit {
namespace {

std::string key_of(const Summarised& summarised, const Arguments& arguments) {
  std::string key = summarised.fingerprint;
  for (const uint32_t p : summarised.parameters) key += fmt::format(":{:x}", arguments[p]);
  return key;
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
    if (feature.kind == Feature::Kind::quantile) {
      const std::string level = std::isnan(item.level) ? "nan" : fmt::to_string(item.level);
      item.key += " " + level;
      item.label = fmt::format("{}, {})", item.label.substr(0, item.label.find(',')), level);
    }
    item.key += weight;
    items.push_back(std::move(item));
  }
  for (const Summarised& sites : needs.sites)
    site_keys.push_back(key_of(sites, arguments) + weight);
}

Misfit RequiredFeatures::misfit() const {
  for (const Item& item : items) {
    if (item.level >= 0 && item.level <= 1) continue;
    return "the PARAMs ask for " + item.label +
           ", but a quantile's level is from 0 to 1, so 99% is 0.99";
  }
  return {};
}

Setup::Setup(const Kernel& kernel, const wire::Version& version, uint32_t rank, uint64_t step,
             const wire::StepInfo& info, features::FeaturesPointer known, bool same_step)
    : prepared(std::move(known)) {
  const DefaultArithmetic arithmetic;
  const Compilation& compilation = kernel.compilation();
  const auto values = compilation.needs.has_steer ? prepared->parameters_for(version, rank)
                                                  : version.for_rank(rank).parameters;
  misfit = parameters_misfit(compilation.parameters, values);
  if (!misfit.empty()) return;
  arguments = jit::bind(compilation.parameters, values);
  if (compilation.needs.is_empty()) return;
  required = RequiredFeatures(kernel, context(step, info));
  misfit = required.misfit();
  if (!misfit.empty()) return;
  arguments.resize(compilation.arguments.size());
  if (compilation.needs.needs_feature_set()) take_features(compilation, info.box, same_step);
  take_bounds(kernel, context(step, info));
}

void Setup::take_features(const Compilation& compilation, const wire::Box& box, bool same_step) {
  const features::FeatureSet& feature_set = prepared->feature_set;
  const bool is_acceptable = feature_set.is_own || !same_step;
  for (size_t f = 0; f < required.items.size(); ++f) {
    const RequiredFeatures::Item& item = required.items[f];
    if (item.feature.only_steers) continue;
    lacks_features |= !is_acceptable || !feature_set.values.contains(item.key);
    if (lacks_features) return;
    used[item.label] = feature_set.values.at(item.key);
    arguments[compilation.parameters.size() + f] = std::bit_cast<uint64_t>(used[item.label]);
  }
  for (const std::string& key : required.site_keys) {
    lacks_features |= !is_acceptable || !feature_set.sites.contains(key);
    if (lacks_features) return;
    auto& search = lookups.sites.emplace_back();
    if (!feature_set.sites.at(key).are_too_many())
      search.emplace(prepared->point_sets.at(key), box);
  }
  if (feature_set.id_column == compilation.needs.id_column) lookups.ids = feature_set.ids;
}

void Setup::take_bounds(const Kernel& kernel, const KernelContext& context) {
  const size_t parameters = kernel.compilation().parameters.size();
  if (kernel.compilation().needs.histograms.empty()) return;
  const std::vector<double> values = kernel.evaluate(context);
  for (size_t at = required.items.size(); at < values.size(); at += 3) {
    // Equal bounds are widened as numpy widens them.
    const double margin = values[at] == values[at + 1] ? 0.5 : 0;
    std::array<double, 3> bounds{
        values[at] - margin, values[at + 1] + margin,
        std::fmin(std::fmax(std::floor(values[at + 2]), 1), features::Histogram::max_bins)};
    if (!(bounds[0] < bounds[1]) || std::isinf(bounds[1] - bounds[0])) bounds[0] = bounds[1] = NAN;
    std::memcpy(&arguments[parameters + at], bounds.data(), sizeof bounds);
  }
}

wire::NamedArguments name_arguments(const Compilation& compilation, const Arguments& arguments) {
  wire::NamedArguments named;
  for (size_t a = 0; a < arguments.size(); ++a) named[compilation.arguments[a]] = arguments[a];
  return named;
}

}  // namespace jitstager::jit
