#include "formats/grid/coarsen.hpp"

#include <cmath>
#include <cstring>

#include "formats/wire/data/table.hpp"

namespace jitstager::grid {

Coarsening::Coarsening(const Array& fine, int64_t factor)
    : fine_(fine), coarse_(fine), factors_(fine.shape.size(), 1) {
  const size_t first_axis = fine.first_labelled_axis();
  coarse_.type = fine.type == wire::Type::f32 ? wire::Type::f32 : wire::Type::f64;
  coarse_.fill = usual_fill(coarse_.type);
  coarse_.origin.resize(factors_.size(), 0);
  coarse_.spacing.resize(factors_.size(), 1);
  coarse_.mesh.position.resize(factors_.size() - first_axis, 0);
  for (size_t d = first_axis; d < factors_.size(); ++d) {
    factors_[d] = std::min(factor, fine.shape[d]);
    const auto size = static_cast<double>(factors_[d]);
    coarse_.shape[d] = (fine.shape[d] + factors_[d] - 1) / factors_[d];
    coarse_.spacing[d] *= size;
    double& position = coarse_.mesh.position[d - first_axis];
    position = (position + (size - 1) / 2) / size;
  }
}

int64_t Coarsening::cells_in_block() const {
  int64_t cells = 1;
  for (const int64_t factor : factors_) cells *= factor;
  return cells;
}

Slab Coarsening::blocks_of(const Slab& slab) const {
  Slab blocks(slab.size());
  for (size_t d = 0; d < slab.size(); ++d) {
    blocks[d].offset = slab[d].offset * factors_[d];
    blocks[d].count = std::min(slab[d].count * factors_[d], fine_.shape[d] - blocks[d].offset);
  }
  return blocks;
}

void Coarsening::average(const Cells& fine, const Cells& means) const {
  const size_t last = factors_.size() - 1;
  const auto size = static_cast<int64_t>(means.width);
  std::vector<double> sums(volume(means.slab));
  std::vector<double> counts(sums.size());
  for_each_line(fine.slab, Order::c, [&](const Index& place) {
    Index block{};
    for (size_t d = 0; d < last; ++d) block[d] = place[d] / factors_[d];
    const int64_t first = distance_to(means, block) / size;
    const wire::Table line{{{"", fine_.type}}, 0, {fine.first + distance_to(fine, place)}};
    for (int64_t i = 0; i < fine.slab[last].count; ++i) {
      sums[first + i / factors_[last]] += line.number(0, i);
      ++counts[first + i / factors_[last]];
    }
  });
  for (size_t i = 0; i < sums.size(); ++i) {
    // The sign of a computed NaN differs between CPUs.
    const double mean = std::isnan(sums[i]) ? NAN : sums[i] / counts[i];
    const auto narrow = static_cast<float>(mean);
    std::memcpy(means.first + i * size, size == 4 ? static_cast<const void*>(&narrow) : &mean,
                size);
  }
}

}  // namespace jitstager::grid
