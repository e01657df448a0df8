// A profile as a step's auxiliary datasets hold it. PROFILE, --rdf and --clusters all make these.
#pragma once

#include "formats/files/step_header.hpp"

namespace jitstager::files {

struct StoredProfile {
  /// An axis has edges, or else only the values that its bins stand for.
  struct Axis {
    std::vector<double> edges;
    std::vector<double> centers;
  };

  std::vector<Axis> axes;
  /// These three are by bin, in C order.
  std::vector<uint64_t> counts;
  std::vector<double> weights;
  std::vector<double> means;
  uint64_t outside = 0;  ///< The values that lie in no bin.

  static std::string path_of(const std::string& name) { return "profiles/" + name + "/"; }
  static Axis axis_with_edges(std::vector<double> edges);
  /// The header must have the profile's datasets.
  static StoredProfile read(const StepHeader& header, const std::string& name);
  void add_to(std::vector<Dataset>& datasets, const std::string& name) const;
};

/// The name of each profile among the datasets, with its number of axes.
std::map<std::string, uint32_t> profiles_in(const std::vector<Dataset>& datasets);

}  // namespace jitstager::files
