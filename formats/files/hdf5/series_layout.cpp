#include "formats/files/hdf5/series_layout.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {

using h5::Node;

std::optional<Node> follow(const Node& from, const std::string& path) {
  std::string plain;
  for (const std::string& name : split(path, '/')) {
    if (name.empty() || name == ".") continue;
    plain += (plain.empty() ? "" : "/") + name;
    if (!from.has(plain)) return std::nullopt;
  }
  return from.open(plain.empty() ? "." : plain);
}

std::map<uint64_t, std::string> iterations_of(const Node& file, uint64_t unnumbered) {
  if (!file.has_attribute("openPMD")) throw Error(file.path() + " it is HDF5, but not openPMD");
  // Version 1 of the standard fixes the base path.
  const std::string usual = "/data/%T/";
  const bool may_differ = is_beam_physics(file) || !file.has("data");
  const std::string base = may_differ ? file.text("basePath").value_or(usual) : usual;
  const size_t mark = base.find("%T");
  const std::string start = base.substr(0, mark);
  const std::optional<Node> parent = follow(file, start);
  if (!parent) return {};
  if (mark == std::string::npos) return {{unnumbered, start}};
  // HDF5 has no steps of its own, so a variable-based file holds one iteration.
  if (file.text("iterationEncoding") == "variableBased") {
    if (parent->has_attribute("snapshot")) parent->get("snapshot", H5T_NATIVE_UINT64, &unnumbered);
    return {{unnumbered, start}};
  }
  std::map<uint64_t, std::string> iterations;
  for (const std::string& name : parent->children()) {
    const std::optional<uint64_t> number = to_number<uint64_t>(name);
    if (!number) {
      throw Error(fmt::format(
          "{}/{} is no iteration: under the basePath {}, each group's name must be a number",
          parent->path(), name, base));
    }
    iterations[*number] = start + name + base.substr(mark + 2);
  }
  return iterations;
}

std::map<std::string, Node> species_of(const Node& file, const Node& iteration) {
  std::map<std::string, Node> species;
  std::optional<Node> particles =
      follow(iteration, file.text("particlesPath").value_or("particles/"));
  if (!particles) return species;
  // Older BeamPhysics files have one species, and no group of its own round its records.
  if (is_beam_physics(file) && particles->has("position")) {
    const std::string name = particles->text("speciesType").value_or("particles");
    species.emplace(name, std::move(*particles));
    return species;
  }
  for (const std::string& name : particles->children())
    species.emplace(name, particles->open(name));
  return species;
}

bool is_beam_physics(const Node& file) {
  return file.text("openPMDextension").value_or("").find("BeamPhysics") != std::string::npos;
}

}  // namespace jitstager::files
