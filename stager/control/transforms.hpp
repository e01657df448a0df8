// The transforms that an operator's options ask for. They act in the order of the members below.
#pragma once

#include <array>
#include <optional>

#include "formats/posix/error.hpp"
#include "formats/wire/data/operator.hpp"
#include "formats/wire/data/schema.hpp"

namespace jitstager::stager {

/// The options' names, which are also the keys of wire::Operator::transforms.
constexpr std::array<const char*, 9> transform_options = {"bonds",     "rdf",         "clusters",
                                                          "histogram", "binned-mean", "sort-by",
                                                          "partition", "overlap",     "index"};

using TransformOptions = decltype(wire::Operator::transforms);

struct BondRange {
  double least = 0;   ///< A bond may be exactly this long.
  double cutoff = 0;  ///< A bond is shorter than this.
};

struct Rdf {
  double cutoff = 0;
  uint32_t bins = 0;
};

struct Binning {
  struct Axis {
    std::string column;
    size_t bins = 0;
    std::optional<std::pair<double, double>> range;  ///< By default, that of the step's values.

    bool operator==(const Axis&) const = default;
  };

  std::vector<Axis> axes;
  std::vector<std::string> means;  ///< The columns to average in each bin.
};

struct SortKey {
  std::string name;  ///< A column, or else "hilbert" or "morton".
  bool descends = false;
};

struct Partition {
  std::string key;  ///< A column of whole numbers, or else empty for a grid.
  std::array<int64_t, 3> cells{1, 1, 1};
  double overlap = 0;
};

struct Transforms {
  /// Throws UsageError.
  explicit Transforms(const TransformOptions& options);

  /// Why a step with these columns cannot be transformed.
  Misfit misfit(wire::Schema schema) const;

  std::optional<BondRange> bonds;
  std::optional<Rdf> rdf;
  std::optional<double> cluster_cutoff;
  std::vector<Binning> binnings;
  std::vector<SortKey> sort;
  std::optional<Partition> partition;
  std::vector<std::string> index;
};

/// Why --partition refuses a column of reals.
Misfit not_whole_numbers(const std::string& column);

/// The columns that transforms add.
constexpr const char* coordination_column = "coordination";
constexpr const char* cluster_column = "cluster";
constexpr const char* ghost_column = "ghost";
/// The profiles that they add, each named after its option.
constexpr const char* rdf_profile = "rdf";
constexpr const char* clusters_profile = "clusters";

/// Replaces the options that `changes` has. The value "none" removes one.
TransformOptions changed(TransformOptions options, const TransformOptions& changes);

/// Does the same for the selection options, whose values are checked. Throws UsageError.
std::map<std::string, std::string> changed(std::map<std::string, std::string> selection,
                                           const std::map<std::string, std::string>& changes);

/// Does the same for the operators of arrays. A change replaces only the parts that it has: a
/// snippet, values of PARAMs, a region, a coarsening, or tags. The file "none", the region "all"
/// and the tag "none" remove one.
std::vector<wire::Operator> changed(std::vector<wire::Operator> arrays,
                                    const std::vector<wire::Operator>& changes);

/// The value of --coarsen in an array's operator; 1 if it has none. Throws UsageError.
int64_t coarsening_of(const wire::Operator& array);

/// The stream that holds the bonds of `stream`.
inline std::string bonds_stream(const std::string& stream) {
  return stream == "atoms" ? "bonds" : stream + "_bonds";
}

}  // namespace jitstager::stager
