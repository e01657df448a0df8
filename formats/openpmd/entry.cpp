#include "formats/openpmd/entry.hpp"

#include <fmt/format.h>

#include <cmath>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::openpmd {
namespace {

/// `path_attribute` is the root's attribute that names the group, such as meshesPath.
std::map<std::string, Entry> members_of(const Entry& root, const Entry& iteration,
                                        const char* path_attribute, const char* usual) {
  const std::string path = root.text(path_attribute);
  const Entry* group = &iteration;
  for (const std::string& name : split(path.empty() ? usual : path, '/')) {
    if (group != nullptr && !name.empty()) group = group->find(name);
  }
  return group != nullptr ? group->children : std::map<std::string, Entry>();
}

}  // namespace

JITSTAGER_DEFINE_JSON(Attribute, texts, numbers, type, first)
JITSTAGER_DEFINE_JSON(Entry, name, attributes, children, is_dataset, type, shape)

const Entry* Entry::find(const std::string& child) const {
  const auto found = children.find(child);
  return found == children.end() ? nullptr : &found->second;
}

Entry& Entry::descend(const std::string& path) {
  Entry* entry = this;
  for (const std::string& child : split(path, '/')) {
    if (child.empty()) continue;
    entry = &entry->children.try_emplace(child, Entry{fmt::format("{}/{}", entry->name, child)})
                 .first->second;
  }
  return *entry;
}

std::optional<wire::Type> Entry::value_type() const {
  return is_dataset ? type : attributes.at("value").type;
}

std::optional<std::vector<double>> Entry::numbers(const std::string& attribute,
                                                  size_t count) const {
  if (!attributes.contains(attribute)) return std::nullopt;
  if (attributes.at(attribute).numbers.size() != count)
    throw Error(fmt::format("{}@{} should have {} values", name, attribute, count));
  return attributes.at(attribute).numbers;
}

double Entry::number_or(const std::string& attribute, double otherwise) const {
  return numbers(attribute, 1).value_or(std::vector{otherwise})[0];
}

std::string Entry::text(const std::string& attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() && found->second.texts.size() == 1 ? found->second.texts[0] : "";
}

Iteration::Iteration(uint64_t number, const Entry& group)
    : time_unit(group.number_or("timeUnitSI", 1)) {
  const auto seconds = [&](const char* name) {
    const double time = group.number_or(name, NAN) * time_unit;
    return std::isfinite(time) ? std::optional(time) : std::nullopt;
  };
  info = {.timestep = static_cast<int64_t>(number), .time = seconds("time"), .units = "si"};
  if (const std::optional<double> dt = seconds("dt")) info.attributes = {{"dt", *dt}};
}

std::vector<Iteration> iterations_in(const Entry& root) {
  if (!root.attributes.contains("openPMD"))
    throw Error("it was written by ADIOS2, but is not openPMD");
  const Entry* data = root.find("data");
  if (data == nullptr) return {};
  std::map<uint64_t, const Entry*> groups;
  if (root.text("iterationEncoding") == "variableBased") {
    groups[static_cast<uint64_t>(data->number_or("snapshot", 0))] = data;
  } else {
    for (const auto& [name, group] : data->children) {
      if (const auto number = to_number<uint64_t>(name)) groups[*number] = &group;
    }
  }
  std::vector<Iteration> iterations;
  iterations.reserve(groups.size());
  for (const auto& [number, group] : groups) {
    Iteration& iteration = iterations.emplace_back(number, *group);
    iteration.species = members_of(root, *group, "particlesPath", "particles");
    iteration.meshes = members_of(root, *group, "meshesPath", "meshes");
  }
  return iterations;
}

}  // namespace jitstager::openpmd
