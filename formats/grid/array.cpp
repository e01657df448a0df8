#include "formats/grid/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <limits>

#include "formats/posix/error.hpp"

namespace jitstager::grid {

JITSTAGER_DEFINE_JSON(Array, name, type, shape, fill, origin, spacing, checksum)

Slab Array::whole() const {
  Slab slab(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) slab[d].count = shape[d];
  return slab;
}

uint64_t usual_fill(wire::Type type) {
  if (type == wire::Type::f32)
    return std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN());
  return type == wire::Type::f64 ? std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN())
                                 : 0;
}

std::string describe(const Array& array) {
  return fmt::format("{}[{}]", type_name(array.type), fmt::join(array.shape, " x "));
}

Misfit array_name_misfit(std::string_view name) {
  const auto is_legal = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (!name.empty() && name.size() <= wire::max_name_size && std::ranges::all_of(name, is_legal))
    return {};
  return fmt::format("'{}' cannot name an array: openPMD allows letters, digits and _", name);
}

void check_array(const Array& array) {
  refuse_misfit(array_name_misfit(array.name));
  if (array.type == wire::Type::text)
    throw UsageError(fmt::format("the array '{}' cannot hold text", array.name));
  if (array.shape.empty() || array.shape.size() > max_dimensions) {
    throw UsageError(
        fmt::format("the array '{}' needs 1 to {} dimensions", array.name, max_dimensions));
  }
  int64_t cells = 1;
  for (const int64_t extent : array.shape) {
    if (extent < 1 || extent > max_cells / cells) {
      throw UsageError(fmt::format("the array '{}' is {}, but must have from 1 to 2^50 cells",
                                   array.name, describe(array)));
    }
    cells *= extent;
  }
}

void check_slab(const Array& array, const Slab& slab) {
  if (slab.size() != array.shape.size()) {
    throw UsageError(fmt::format("the slab has {} dimensions, but '{}' is {}", slab.size(),
                                 array.name, describe(array)));
  }
  for (size_t d = 0; d < slab.size(); ++d) {
    const auto [offset, count, stride] = slab[d];
    if (count == 0 || (count > 0 && stride > 0 && offset >= 0 && offset < array.shape[d] &&
                       count - 1 <= (array.shape[d] - 1 - offset) / stride)) {
      continue;
    }
    throw UsageError(
        fmt::format("the slab lies outside '{}', which is {}: on axis {} it has offset {}, count "
                    "{} and stride {}",
                    array.name, describe(array), d, offset, count, stride));
  }
}

const Array* find_array(const std::vector<Array>& arrays, std::string_view name) {
  const auto found = std::ranges::find(arrays, name, &Array::name);
  return found == arrays.end() ? nullptr : &*found;
}

}  // namespace jitstager::grid
