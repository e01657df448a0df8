#include "stager/transform/binning.hpp"

#include "formats/openpmd/record_names.hpp"
#include "specializer/statistics.hpp"

namespace jitstager::stager {
namespace {

using files::Dataset;
using Sums = std::vector<features::ExactSum>;

constexpr uint32_t outside = UINT32_MAX;

/// The bins' edges, as numpy computes them. They are NaN if neither the option nor any value gives
/// a range.
std::vector<double> edges_of(Communicator& communicator, const Binning::Axis& axis,
                             std::span<const double> values) {
  auto [lo, hi] = axis.range ? *axis.range : global_range(communicator, values);
  if (lo > hi) std::tie(lo, hi) = std::pair(NAN, NAN);
  if (lo == hi) std::tie(lo, hi) = std::pair(lo - 0.5, hi + 0.5);
  std::vector<double> edges(axis.bins + 1, hi);
  const double width = (hi - lo) / static_cast<double>(axis.bins);
  for (size_t bin = 0; bin < axis.bins; ++bin) edges[bin] = static_cast<double>(bin) * width + lo;
  return edges;
}

uint32_t bin_of(double value, const std::vector<double>& edges) {
  if (!(value >= edges.front() && value <= edges.back())) return outside;
  const auto last = static_cast<double>(edges.size() - 2);
  const double guess = (value - edges.front()) / (edges.back() - edges.front()) * (last + 1);
  const auto bin = static_cast<uint32_t>(guess < last ? guess : last);
  if (value >= edges[bin] && value < edges[bin + 1]) return bin;
  return std::upper_bound(edges.begin() + 1, edges.end() - 1, value) - edges.begin() - 1;
}

/// As in features, a weight that is not a finite number above 0 leaves its record out.
double weight_of(const TransformContext& context, size_t row) {
  const double weight = context.weights ? (*context.weights)[row] : 1;
  return weight > 0 && std::isfinite(weight) ? weight : 0;
}

/// Collective. Only stager 0 gets the complete sums. They are exact, so they do not depend on how
/// the rows were split.
Sums total(Communicator& communicator, Sums own) {
  return communicator.reduce(std::move(own), [](Sums& ours, const Sums& theirs) {
    for (size_t bin = 0; bin < ours.size(); ++bin) ours[bin].add(theirs[bin]);
  });
}

/// The total weight in each bin, followed by that of the records outside all bins.
std::vector<double> weights_of(TransformContext& context, const std::vector<uint32_t>& bins,
                               size_t size) {
  Sums sums(size + 1);
  for (size_t row = 0; row < bins.size(); ++row)
    sums[std::min<size_t>(bins[row], size)].add(weight_of(context, row));
  std::vector<double> weights(size + 1);
  std::ranges::transform(total(context.communicator, std::move(sums)), weights.begin(),
                         specializer::rounded);
  return weights;
}

std::vector<double> means_of(TransformContext& context, const std::vector<uint32_t>& bins,
                             size_t size, const std::vector<double>& values) {
  Sums products(size);
  Sums weights(size);
  for (size_t row = 0; row < values.size(); ++row) {
    if (bins[row] == outside || !std::isfinite(values[row])) continue;
    const features::Dyadic value(values[row]);
    const features::Dyadic weight(weight_of(context, row));
    products[bins[row]].add(__int128{value.mantissa} * weight.mantissa,
                            value.exponent + weight.exponent);
    weights[bins[row]].add(weight.mantissa, weight.exponent);
  }
  products = total(context.communicator, std::move(products));
  weights = total(context.communicator, std::move(weights));
  std::vector<double> means(context.communicator.leads() ? size : 0);
  for (size_t bin = 0; bin < means.size(); ++bin)
    means[bin] = specializer::share(products[bin], weights[bin]);
  return means;
}

/// Different columns and bins can give the same dataset name, so this appends "_" until the name is
/// unused.
std::string unused(const TransformContext& context, std::string path, const char* child) {
  while (std::ranges::count(context.auxiliary, path + child, &Dataset::path) > 0) path += '_';
  return path;
}

}  // namespace

void add_binning(TransformContext& context, const wire::Table& table, const Binning& binning) {
  std::string path = "binned/";
  std::vector<uint64_t> shape;
  size_t size = 1;
  for (const Binning::Axis& axis : binning.axes) {
    path.append(shape.empty() ? "" : "_").append(openpmd::to_record_name(axis.column));
    shape.push_back(axis.bins);
    size *= axis.bins;
  }
  path = unused(context, path, "/counts");
  const size_t bytes_per_bin =
      (binning.means.empty() && !context.weights ? 32 : 256) * context.communicator.size();
  context.require_memory(
      binning.means.empty() ? "--histogram" : "--binned-mean",
      static_cast<double>(table.size_in_bytes() + (context.weights ? 20 : 12) * table.rows +
                          size * bytes_per_bin));

  std::vector<uint32_t> bins(table.rows);
  for (size_t a = 0; a < shape.size(); ++a) {
    const std::vector<double> values = numbers_of(table, binning.axes[a].column);
    const std::vector<double> edges = edges_of(context.communicator, binning.axes[a], values);
    for (uint64_t row = 0; row < table.rows; ++row) {
      const uint32_t bin = bins[row] == outside ? outside : bin_of(values[row], edges);
      bins[row] = bin == outside ? outside : bins[row] * shape[a] + bin;
    }
    context.auxiliary.push_back(Dataset::of<double>(path + "/edges_" + std::to_string(a), edges));
  }
  std::vector<uint64_t> counts(size + 1);
  for (const uint32_t bin : bins) ++counts[std::min<size_t>(bin, size)];
  for (const auto& theirs :
       context.communicator.gather(std::exchange(counts, std::vector<uint64_t>(size + 1))))
    std::ranges::transform(counts, theirs, counts.begin(), std::plus());
  const std::span<const uint64_t> all(counts);
  context.auxiliary.emplace_back(Dataset::of(path + "/counts", all.first(size))).shape = shape;
  context.auxiliary.emplace_back(Dataset::of(path + "/outside", all.last(1))).shape = {};
  if (context.weights) {
    const std::vector<double> sums = weights_of(context, bins, size);
    const std::span weights(sums);
    context.auxiliary.emplace_back(Dataset::of(path + "/weights", weights.first(size))).shape =
        shape;
    context.auxiliary.emplace_back(Dataset::of(path + "/outside_weights", weights.last(1)))
        .shape = {};
  }
  for (const std::string& column : binning.means) {
    const std::vector<double> means = means_of(context, bins, size, numbers_of(table, column));
    const std::string name = unused(context, path + "/mean_" + openpmd::to_record_name(column), "");
    context.auxiliary.emplace_back(Dataset::of<double>(name, means)).shape = shape;
  }
}

}  // namespace jitstager::stager
