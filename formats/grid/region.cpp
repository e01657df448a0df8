#include "formats/grid/region.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::grid {

Region::Region(std::string_view text) : is_none_(text == "none") {
  if (text.empty() || is_none_) return;
  for (const std::string& word : split(text, ',')) {
    const std::vector<std::string> parts = split(word, ':');
    std::array<std::optional<int64_t>, 3> numbers;
    bool is_valid = parts.size() <= 3 && !word.empty();
    for (size_t p = 0; is_valid && p < parts.size(); ++p) {
      numbers[p] = to_number<int64_t>(parts[p]);
      is_valid =
          parts[p].empty() || (numbers[p] && *numbers[p] >= -max_cells && *numbers[p] <= max_cells);
    }
    if (!is_valid || numbers[2].value_or(1) < 1) {
      throw UsageError(fmt::format(
          "'{}' is not a region: give START:STOP:STEP or an index for each axis, as in 0:64,::2,10",
          text));
    }
    if (parts.size() == 1 && numbers[0] != -1) numbers[1] = *numbers[0] + 1;
    slices_.push_back({numbers[0], numbers[1], numbers[2].value_or(1)});
  }
}

Axis Region::Slice::in(int64_t extent) const {
  const auto place = [extent](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + extent : index, 0, extent);
  };
  const int64_t first = place(start.value_or(0));
  const int64_t end = place(stop.value_or(extent));
  return {first, first < end ? (end - first - 1) / step + 1 : 0, step};
}

Misfit Region::misfit(const Array& array) const {
  if (slices_.size() > array.shape.size()) {
    return fmt::format("the region has {} axes, but '{}' is {}", slices_.size(), array.name,
                       describe(array));
  }
  for (size_t d = 0; d < slices_.size(); ++d) {
    if (slices_[d].in(array.shape[d]).count > 0) continue;
    return fmt::format("the region holds no cell on axis {} of '{}', which is {}", d, array.name,
                       describe(array));
  }
  return {};
}

std::optional<Slab> Region::in(const Array& array) const {
  refuse_misfit(misfit(array));
  if (is_none_) return std::nullopt;
  Slab slab = array.whole();
  for (size_t d = 0; d < slices_.size(); ++d) slab[d] = slices_[d].in(array.shape[d]);
  return slab;
}

Array narrowed(Array array, const Slab& region) {
  if (region == array.whole()) return array;
  array.origin.resize(region.size(), 0);
  array.spacing.resize(region.size(), 1);
  for (size_t d = 0; d < region.size(); ++d) {
    array.shape[d] = region[d].count;
    array.origin[d] += static_cast<double>(region[d].offset) * array.spacing[d];
    array.spacing[d] *= static_cast<double>(region[d].stride);
  }
  return array;
}

}  // namespace jitstager::grid
