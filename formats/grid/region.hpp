// The part of an array that is to be stored. It is given by indices, as Python's slices are
// ("0:64, ::2, 10"), or by coordinates ("z=hi-10e-6:hi, x=-5e-6:5e-6").
#pragma once

#include <map>

#include "formats/grid/array.hpp"

namespace jitstager::grid {

class Region {
 public:
  /// The empty text stands for all, and "none" for no cell. Throws UsageError.
  explicit Region(std::string_view text);

  /// Whether a bound names a PARAM of the stream's snippet, whose value set_parameters() must give.
  bool has_parameters() const;
  void set_parameters(std::map<std::string, double> values) { values_ = std::move(values); }

  /// A region does not fit an array if it has axes that the array lacks, or if its indices lie
  /// outside the array.
  Misfit misfit(const Array& array) const;
  /// Returns nothing for "none", and where no cell lies between the coordinates. Throws UsageError
  /// if the region does not fit.
  std::optional<Slab> in(const Array& array) const;

 private:
  struct Slice {
    std::optional<int64_t> start;
    std::optional<int64_t> stop;
    int64_t step = 1;

    /// Its count is 0 if the slice holds none of `extent` cells.
    Axis in(int64_t extent) const;
  };
  /// A number, or else `factor` times the value of a name: "lo", "hi" or a PARAM.
  struct Term {
    double factor = 1;
    std::string name;
  };
  using Sum = std::vector<Term>;
  struct Range {
    std::string axis;
    std::array<Sum, 2> bounds;
  };

  static std::optional<Sum> parse_sum(std::string text);
  void parse_ranges(std::string_view text);
  void parse_slices(std::string_view text);
  Misfit misfit(const Range& range, const Array& array) const;
  Axis cells_between(const Range& range, const Array& array, size_t axis) const;

  bool is_none_;
  std::vector<Slice> slices_;
  std::vector<Range> ranges_;
  std::map<std::string, double> values_;
};

/// The array that holds only `region` of this one, in the same place in space.
Array narrowed(Array array, const Slab& region);

}  // namespace jitstager::grid
