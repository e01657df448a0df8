// Each stager joins the pairs that it finds, and passes on only the links that joined something:
// fewer than it has points. Stager 0 joins those, and tells each stager its records' clusters.
#include "stager/transform/clusters.hpp"

#include <numeric>

#include "formats/files/stored_profile.hpp"
#include "stager/transform/neighbours.hpp"

namespace jitstager::stager {
namespace {

/// An estimate of what stager 0 needs for each record of the whole step.
constexpr double bytes_per_clustered_record = 72;

/// Disjoint sets of rows.
class RowSets {
 public:
  explicit RowSets(uint64_t rows) : parents_(rows) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  uint64_t root_of(uint64_t row) {
    while (parents_[row] != row) row = parents_[row] = parents_[parents_[row]];
    return row;
  }
  /// Returns whether they were apart.
  bool join(uint64_t one, uint64_t other) {
    const auto [low, high] = std::minmax({root_of(one), root_of(other)});
    parents_[high] = low;
    return low != high;
  }

 private:
  std::vector<uint64_t> parents_;
};

files::StoredProfile sizes_of(RowSets& sets, uint64_t rows) {
  std::vector<uint64_t> members(rows);
  for (uint64_t row = 0; row < rows; ++row) ++members[sets.root_of(row)];
  std::map<uint64_t, uint64_t> by_size;
  for (const uint64_t size : members) {
    if (size > 0) ++by_size[size];
  }
  files::StoredProfile profile{{files::StoredProfile::Axis()}};
  for (const auto& [size, clusters] : by_size) {
    profile.means.push_back(static_cast<double>(size));
    profile.counts.push_back(clusters);
    profile.weights.push_back(static_cast<double>(size * clusters));
  }
  profile.axes[0].centers = profile.means;
  return profile;
}

}  // namespace

wire::Table find_clusters(TransformContext& context, const wire::Table& table, double cutoff) {
  Communicator& communicator = context.communicator;
  const std::vector<uint64_t> offsets = communicator.offsets_of(table.rows);
  context.require_memory("--clusters",
                         static_cast<double>(table.size_in_bytes()) +
                             bytes_per_clustered_record * static_cast<double>(offsets.back()));
  RowSets sets(offsets.back());
  std::vector<std::vector<std::array<uint64_t, 2>>> links(communicator.size());
  const auto join = [&](uint64_t row, std::span<const Neighbour> found) {
    for (const Neighbour& neighbour : found) {
      if (sets.join(row, neighbour.row) && !communicator.leads())
        links[0].push_back({row, neighbour.row});
    }
    return true;
  };
  visit_neighbours(context, table, offsets, {"--clusters", cutoff, join});
  for (const auto [one, other] : communicator.route(std::move(links))) sets.join(one, other);

  std::vector<std::vector<uint64_t>> chosen(communicator.size());
  chosen[0].resize(table.rows);
  std::iota(chosen[0].begin(), chosen[0].end(), 0);
  const wire::Table ids =
      communicator.route(table.select({find_column(table.schema, "id").value()}), chosen);
  // Stager 0 now has all ids, and finds the row of each cluster's least.
  std::vector<uint64_t> least(ids.rows);
  std::iota(least.begin(), least.end(), 0);
  visit_type(ids.schema[0].type, [&]<class Value>(Value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      for (uint64_t row = 0; row < ids.rows; ++row) {
        uint64_t& best = least[sets.root_of(row)];
        if (ids.at<Value>(0, row) < ids.at<Value>(0, best)) best = row;
      }
    }
  });
  chosen[0].clear();
  for (uint64_t row = 0; row < ids.rows; ++row)
    chosen[holder_of(offsets, row)].push_back(least[sets.root_of(row)]);
  sizes_of(sets, ids.rows).add_to(context.auxiliary, clusters_profile);
  wire::Table clusters = communicator.route(ids, chosen);
  clusters.schema = {{cluster_column, ids.schema[0].type}};
  return clusters;
}

}  // namespace jitstager::stager
