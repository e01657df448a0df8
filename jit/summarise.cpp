#include "jit/summarise.hpp"

#include <numeric>

namespace jitstager::jit {
namespace {

using features::Moments;
using Kind = Feature::Kind;

/// The most values near a quantile that a block's summary lists. They take half a megabyte.
constexpr uint32_t most_listed_in_summary = 65536;

Moments::Order order_for(const FeatureUses& needs, uint32_t subject) {
  auto order = Moments::Order::none;
  for (const Feature& feature : needs.features) {
    if (feature.subject != subject || feature.kind == Kind::cov) continue;
    if (feature.kind == Kind::stddev) return Moments::Order::squares;
    if (feature.kind == Kind::sum || feature.kind == Kind::mean) order = Moments::Order::sums;
  }
  return order;
}

bool needs_moments(const FeatureUses& needs, uint32_t subject) {
  return std::ranges::any_of(needs.features, [subject](const Feature& feature) {
    return feature.has_subject() && feature.subject == subject && !feature.is_always_own();
  });
}

features::Histogram count_slots(const std::string& name, const uint64_t* bounds,
                                std::span<const int32_t> slots, std::span<const double> weights,
                                bool weighted) {
  const auto number = [bounds](size_t which) { return std::bit_cast<double>(bounds[which]); };
  features::Histogram histogram{name, number(0), number(1)};
  histogram.counts.resize(static_cast<size_t>(number(2)) + features::Histogram::outside_slots);
  if (weighted) histogram.weights.resize(histogram.counts.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] < 0 || (weighted && weights[i] == 0)) continue;
    ++histogram.counts.at(slots[i]);
    if (weighted) histogram.weights[slots[i]].add(weights[i]);
  }
  return histogram;
}

template <class Value>
std::span<const Value> values_of(const wire::Table& table, size_t column, uint64_t rows) {
  return {reinterpret_cast<const Value*>(table.columns.at(column)), rows};
}

features::Profile fill_profile(const FeatureUses& needs, size_t p, const uint64_t* bounds,
                               const wire::Table& sides) {
  features::Profile profile{needs.profiles[p].name};
  for (uint32_t axis = 0; axis < needs.profiles[p].axes; ++axis, bounds += 3) {
    profile.axes.push_back({std::bit_cast<double>(bounds[0]), std::bit_cast<double>(bounds[1]),
                            static_cast<uint32_t>(std::bit_cast<double>(bounds[2]))});
  }
  profile.add(features::sample_of(sides, needs.profiles[p].subject, needs.weights()),
              values_of<int32_t>(sides, needs.first_profile() + p, sides.rows));
  return profile;
}

}  // namespace

features::Summary summarise(const Compilation& compilation, const Setup& setup,
                            const wire::Table& sides, uint64_t kept,
                            std::vector<features::Sites> sites) {
  const FeatureUses& needs = compilation.needs;
  const auto weights = needs.weight ? values_of<double>(sides, *needs.weights(), sides.rows)
                                    : std::span<const double>();
  features::Summary summary{.count = sides.rows - std::ranges::count(weights, 0.0),
                            .sites = std::move(sites),
                            .pass = setup.pass,
                            .used = setup.used,
                            .used_step = setup.used_step};
  for (uint32_t s = 0; s < needs.subjects.size(); ++s) {
    summary.subjects.push_back(
        needs_moments(needs, s)
            ? Moments::of(features::sample_of(sides, s, needs.weights()), order_for(needs, s))
            : Moments());
  }
  for (const RequiredFeatures::Item& item : setup.required.items) {
    if (item.feature.kind == Kind::cov) {
      summary.covariances.push_back(features::JointMoments::of(
          features::sample_of(sides, item.feature.subject, needs.weights()),
          values_of<double>(sides, item.feature.second_subject, sides.rows)));
    }
    const bool is_top = item.feature.kind == Kind::top;
    if (is_top)
      summary.tops.push_back(
          Moments::of(features::sample_of(sides, item.feature.subject, {}), Moments::Order::none));
    // A step's own features need not be found again.
    if (setup.prepared && setup.prepared->feature_set.is_own &&
        setup.prepared->feature_set.values.contains(item.key))
      continue;
    if (!setup.prepared || !setup.prepared->feature_set.windows.contains(item.key)) continue;
    const auto [lo, hi] = setup.prepared->feature_set.windows.at(item.key);
    summary.answers.push_back(
        features::RangeCounts::of({item.feature.subject, is_top ? std::nullopt : needs.weights(),
                                   lo, hi, most_listed_in_summary},
                                  sides));
  }
  if (setup.lacks_features) return summary;

  const uint64_t* after_parameters = setup.arguments.data() + compilation.parameters.size();
  for (size_t p = 0; p < needs.profiles.size(); ++p)
    summary.profiles.push_back(
        fill_profile(needs, p, after_parameters + needs.profile_bounds(p), sides));
  for (size_t h = 0; h < needs.histograms.size(); ++h) {
    summary.histograms.push_back(
        count_slots(needs.histograms[h], after_parameters + needs.histogram_bounds(h),
                    values_of<int32_t>(sides, needs.first_histogram() + h, sides.rows), weights,
                    needs.weight.has_value()));
  }
  if (!needs.id_column.empty()) {
    summary.kept_ids.push_back(
        features::IdSet(values_of<uint64_t>(sides, needs.ids(), kept)).without(setup.lookups.ids));
  }
  return summary;
}

std::vector<features::Tag> tag(const wire::Table& cooked, const std::vector<std::string>& columns,
                               uint32_t rank) {
  std::vector<features::Tag> tags;
  tags.reserve(columns.size());
  for (const std::string& column : columns)
    tags.push_back(features::Tag::without_rows(cooked, column, rank));
  return tags;
}

wire::Table subjects_of(const FeatureUses& needs, const wire::Table& sides) {
  const bool has_quantile = std::ranges::any_of(needs.features, &Feature::has_level);
  std::vector<size_t> columns(has_quantile ? needs.first_histogram() : 0);
  std::iota(columns.begin(), columns.end(), 0);
  return has_quantile ? sides.select(columns) : wire::Table{};
}

}  // namespace jitstager::jit
