#include "stager/transform/rdf.hpp"

#include <fmt/format.h>

#include <numbers>

#include "formats/features/profile.hpp"
#include "formats/files/stored_profile.hpp"
#include "stager/transform/neighbours.hpp"
#include "stager/transform/space.hpp"

namespace jitstager::stager {
namespace {

/// Collective. A step is two-dimensional if it has no z, or one z for all of its records.
bool lies_in_a_plane(TransformContext& context, const wire::Table& table) {
  if (!find_column(table.schema, "z")) return true;
  const auto [least, most] = global_range(context.communicator, numbers_of(table, "z"));
  return least == most;
}

/// The cell's volume, or its area if the step is flat.
double size_of_cell(const wire::Box& box, bool is_flat) {
  const auto& [a, b, c] = box.cell;
  const wire::Vector3 normal{a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2],
                             a[0] * b[1] - a[1] * b[0]};
  return std::abs(is_flat ? normal[2] : normal[0] * c[0] + normal[1] * c[1] + normal[2] * c[2]);
}

}  // namespace

void add_rdf(TransformContext& context, const wire::Table& table, const Rdf& rdf) {
  Communicator& communicator = context.communicator;
  if (context.box.shape == wire::Box::Shape::none)
    throw TransformFailure("--rdf needs the step's box, to know its density");
  const bool is_flat = lies_in_a_plane(context, table);
  const Space space(context, table);
  for (size_t axis = 0; axis < (is_flat ? 2U : 3U); ++axis) {
    if (!context.box.periodic(axis) || 2 * rdf.cutoff <= space.width(axis)) continue;
    throw TransformFailure(fmt::format(
        "--rdf reaches to {}, which is beyond half the periodic cell's width along {}, {}",
        rdf.cutoff, "xyz"[axis], space.width(axis) / 2));
  }

  const std::vector<uint64_t> offsets = communicator.offsets_of(table.rows);
  std::vector<uint64_t> counts(rdf.bins);
  // LAMMPS finds a pair's bin in this way, which decides those that lie on an edge.
  const double per_length = 1 / (rdf.cutoff / rdf.bins);
  const auto count_pairs = [&](uint64_t /*row*/, std::span<const Neighbour> found) {
    for (const Neighbour& neighbour : found) {
      const auto bin = static_cast<size_t>(std::sqrt(neighbour.distance) * per_length);
      if (bin < counts.size()) ++counts[bin];
    }
    return true;
  };
  visit_neighbours(context, table, offsets, {"--rdf", rdf.cutoff, count_pairs});

  files::StoredProfile profile{
      {files::StoredProfile::axis_with_edges(features::BinAxis{0, rdf.cutoff, rdf.bins}.edges())},
      communicator.reduce(std::move(counts), [](auto& ours, const std::vector<uint64_t>& theirs) {
        std::ranges::transform(ours, theirs, ours.begin(), std::plus());
      })};
  const auto records = static_cast<double>(offsets.back());
  const double pairs_per_size = records * (records - 1) / 2 / size_of_cell(context.box, is_flat);
  const auto size_within = [is_flat](double r) {
    return std::numbers::pi * r * r * (is_flat ? 1 : 4 * r / 3);
  };
  const std::vector<double>& edges = profile.axes[0].edges;
  for (size_t bin = 0; bin < rdf.bins; ++bin) {
    const double ideal = pairs_per_size * (size_within(edges[bin + 1]) - size_within(edges[bin]));
    profile.weights.push_back(std::abs(ideal));
    profile.means.push_back(ideal > 0 ? static_cast<double>(profile.counts[bin]) / ideal : NAN);
  }
  profile.add_to(context.auxiliary, rdf_profile);
}

}  // namespace jitstager::stager
