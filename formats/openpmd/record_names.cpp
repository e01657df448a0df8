#include "formats/openpmd/record_names.hpp"

#include <map>
#include <set>

namespace jitstager::openpmd {
namespace {

RecordName preferred_name(const wire::Column& column) {
  static const std::map<std::string, RecordName> lammps = {
      {"x", {"position", "x"}},  {"y", {"position", "y"}},  {"z", {"position", "z"}},
      {"vx", {"velocity", "x"}}, {"vy", {"velocity", "y"}}, {"vz", {"velocity", "z"}},
      {"fx", {"force", "x"}},    {"fy", {"force", "y"}},    {"fz", {"force", "z"}},
      {"q", {"charge", ""}}};
  const std::string& given = column.openpmd_name;
  if (const size_t slash = given.find('/'); slash != std::string::npos) {
    return {to_record_name(given.substr(0, slash)), to_record_name(given.substr(slash + 1))};
  }
  if (!given.empty()) return {to_record_name(given), ""};
  if (const auto known = lammps.find(column.name);
      known != lammps.end() && column.type != wire::Type::text) {
    return known->second;
  }
  return {to_record_name(column.name), ""};
}

}  // namespace

std::string to_record_name(std::string_view name) {
  std::string legal;
  for (const char c : name) {
    const bool fits = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (c != ']') legal += fits ? c : '_';
  }
  return legal.empty() ? "_" : legal;
}

std::vector<RecordName> name_records(const wire::Schema& schema) {
  // A record is a scalar or has components, never both. These three always have components.
  std::set<std::string> taken = {"position", "positionOffset", "particlePatches"};
  std::set<std::string> with_components = {"position", "positionOffset"};
  std::vector<RecordName> names;
  for (const wire::Column& column : schema) {
    RecordName name = preferred_name(column);
    const bool joins = !name.component.empty() && !taken.contains(name.path()) &&
                       (with_components.contains(name.record) || !taken.contains(name.record));
    if (joins) {
      with_components.insert(name.record);
    } else if (!name.component.empty()) {
      name = {to_record_name(column.name), ""};
    }
    while (!joins && taken.contains(name.record)) name.record += '_';
    taken.insert({name.record, name.path()});
    names.push_back(name);
  }
  return names;
}

}  // namespace jitstager::openpmd
