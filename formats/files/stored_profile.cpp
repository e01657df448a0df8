#include "formats/files/stored_profile.hpp"

#include <fmt/format.h>

#include <numeric>

#include "formats/posix/error.hpp"

namespace jitstager::files {

StoredProfile::Axis StoredProfile::axis_with_edges(std::vector<double> edges) {
  Axis axis{std::move(edges)};
  for (size_t bin = 0; bin + 1 < axis.edges.size(); ++bin)
    axis.centers.push_back(std::midpoint(axis.edges[bin], axis.edges[bin + 1]));
  return axis;
}

StoredProfile StoredProfile::read(const StepHeader& header, const std::string& name) {
  const std::string path = path_of(name);
  const auto part = [&](const std::string& leaf) -> const Dataset& {
    if (const Dataset* found = header.find(path + leaf)) return *found;
    throw Error(fmt::format("step {} lacks {}{}", header.summary.step, path, leaf));
  };
  StoredProfile profile{{},
                        part("counts").values<uint64_t>(),
                        part("weights").values<double>(),
                        part("means").values<double>(),
                        part("outside").values<uint64_t>().at(0)};
  for (size_t a = 0; a < part("counts").shape.size(); ++a) {
    const Dataset* edges = header.find(fmt::format("{}edges_{}", path, a));
    profile.axes.push_back(edges != nullptr
                               ? axis_with_edges(edges->values<double>())
                               : Axis{{}, part(fmt::format("centers_{}", a)).values<double>()});
  }
  return profile;
}

void StoredProfile::add_to(std::vector<Dataset>& datasets, const std::string& name) const {
  const std::string path = path_of(name);
  std::vector<uint64_t> shape;
  for (const Axis& axis : axes) {
    const bool has_edges = !axis.edges.empty();
    datasets.push_back(Dataset::of<double>(
        fmt::format("{}{}_{}", path, has_edges ? "edges" : "centers", shape.size()),
        has_edges ? axis.edges : axis.centers));
    shape.push_back(axis.centers.size());
  }
  datasets.emplace_back(Dataset::of<uint64_t>(path + "counts", counts)).shape = shape;
  datasets.emplace_back(Dataset::of<double>(path + "weights", weights)).shape = shape;
  datasets.emplace_back(Dataset::of<double>(path + "means", means)).shape = shape;
  datasets.emplace_back(Dataset::of<uint64_t>(path + "outside", {&outside, 1})).shape = {};
}

std::map<std::string, uint32_t> profiles_in(const std::vector<Dataset>& datasets) {
  std::map<std::string, uint32_t> profiles;
  for (const Dataset& dataset : datasets) {
    if (dataset.path.starts_with("profiles/") && dataset.path.ends_with("/counts"))
      profiles[Path(dataset.path).parent_path().filename()] = dataset.shape.size();
  }
  return profiles;
}

}  // namespace jitstager::files
