#include "formats/grid/region.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::grid {

Region::Region(std::string_view text) : is_none_(text == "none") {
  if (text.find('=') != std::string_view::npos) {
    parse_ranges(text);
  } else if (!text.empty() && !is_none_) {
    parse_slices(text);
  }
}

std::optional<Region::Sum> Region::parse_sum(std::string text) {
  Sum sum;
  for (text = trimmed(text); !text.empty(); text = trimmed(text)) {
    Term term{text[0] == '-' ? -1.0 : 1.0};
    const bool has_sign = text[0] == '-' || text[0] == '+';
    if (!has_sign && !sum.empty()) return std::nullopt;
    if (has_sign) text = trimmed(text.substr(1));
    size_t length = 0;
    if (std::isalpha(static_cast<unsigned char>(text[0])) != 0) {
      while (std::isalnum(static_cast<unsigned char>(text[length])) != 0 || text[length] == '_')
        ++length;
      term.name = text.substr(0, length);
    } else {
      double number = NAN;
      length = std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data();
      if (!std::isfinite(number)) return std::nullopt;
      term.factor *= number;
    }
    text.erase(0, length);
    sum.push_back(std::move(term));
  }
  return sum;
}

void Region::parse_ranges(std::string_view text) {
  for (const std::string& word : split(text, ',')) {
    const std::vector<std::string> sides = split(word, '=');
    const std::vector<std::string> ends = split(sides.back(), ':');
    const std::optional<Sum> from = parse_sum(ends.front().empty() ? "lo" : ends.front());
    const std::optional<Sum> to = parse_sum(ends.back().empty() ? "hi" : ends.back());
    if (sides.size() != 2 || sides[0].empty() || ends.size() != 2 || !from || !to ||
        std::ranges::count(ranges_, sides[0], &Range::axis) > 0) {
      throw UsageError(fmt::format(
          "'{}' is not a region: give AXIS=FROM:TO once for each axis, where a bound is a sum of "
          "numbers, lo, hi and PARAMs, as in z=hi-10e-6:hi,x=-5e-6:5e-6",
          text));
    }
    ranges_.push_back({sides[0], {*from, *to}});
  }
}

void Region::parse_slices(std::string_view text) {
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

bool Region::has_parameters() const {
  for (const Range& range : ranges_) {
    for (const Term& term : range.bounds | std::views::join) {
      if (!term.name.empty() && term.name != "lo" && term.name != "hi") return true;
    }
  }
  return false;
}

Misfit Region::misfit(const Range& range, const Array& array) const {
  std::vector<std::string> labels = array.axis_labels();
  std::erase(labels, "");
  if (labels.empty())
    return fmt::format("'{}' has no grid, so give its region by indices", array.name);
  if (std::ranges::count(labels, range.axis) == 0) {
    return fmt::format("the region names the axis '{}', but those of '{}' are {}", range.axis,
                       array.name, fmt::join(labels, ", "));
  }
  for (const Term& term : range.bounds | std::views::join) {
    if (term.name.empty() || term.name == "lo" || term.name == "hi") continue;
    if (!values_.contains(term.name))
      return fmt::format("the region names '{}', which is no PARAM of the stream's snippet",
                         term.name);
    if (std::isnan(values_.at(term.name)))
      return fmt::format("the region names '{}', which is NaN", term.name);
  }
  return {};
}

/// A cell counts by its centre and not by its staggered point, so that the components of a field
/// keep one origin.
Axis Region::cells_between(const Range& range, const Array& array, size_t axis) const {
  const auto extent = static_cast<double>(array.shape[axis]);
  const double lo = array.origin[axis];
  const double hi = lo + extent * array.spacing[axis];
  std::array<double, 2> places{};
  for (size_t end = 0; end < 2; ++end) {
    double bound = 0;
    for (const auto& [factor, name] : range.bounds[end])
      bound += factor * (name.empty()   ? 1
                         : name == "lo" ? lo
                         : name == "hi" ? hi
                                        : values_.at(name));
    places[end] = (bound - lo) / array.spacing[axis] - 0.5;
  }
  if (hi < lo) std::swap(places[0], places[1]);
  const double first = std::fmax(std::ceil(places[0]), 0);
  const double last = std::fmin(std::floor(places[1]), extent - 1);
  if (first > last) return {0, 0};
  return {static_cast<int64_t>(first), static_cast<int64_t>(last - first) + 1};
}

Misfit Region::misfit(const Array& array) const {
  for (const Range& range : ranges_) {
    if (Misfit found = misfit(range, array); !found.empty()) return found;
  }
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
  const std::vector<std::string> labels = array.axis_labels();
  for (const Range& range : ranges_) {
    const size_t axis = std::ranges::find(labels, range.axis) - labels.begin();
    slab[axis] = cells_between(range, array, axis);
    if (slab[axis].count == 0) return std::nullopt;
  }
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
  for (size_t p = 0; p < array.mesh.position.size(); ++p)
    array.mesh.position[p] /= static_cast<double>(region[array.first_labelled_axis() + p].stride);
  return array;
}

}  // namespace jitstager::grid
