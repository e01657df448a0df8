// What an openPMD file says, apart from its datasets' values, in a form that does not depend on
// whether HDF5 or ADIOS2 holds it.
#pragma once

#include <map>
#include <optional>

#include "formats/wire/data/json.hpp"

namespace jitstager::openpmd {

struct Attribute {
  std::vector<std::string> texts;
  std::vector<double> numbers;
  /// Nothing if no column could hold its values. Otherwise `first` has the bytes of the first.
  std::optional<wire::Type> type;
  std::string first;
};

/// A group or a dataset.
struct Entry {
  std::string name;  ///< Its whole path in the file.
  std::map<std::string, Attribute> attributes;
  std::map<std::string, Entry> children;
  bool is_dataset = false;
  std::optional<wire::Type> type;  ///< Nothing if no column could hold the dataset's values.
  std::vector<int64_t> shape;

  /// Null if there is no such child.
  const Entry* find(const std::string& child) const;
  /// The entry at a path below this one, which is made if need be.
  Entry& descend(const std::string& path);
  /// Whether it is a dataset or a constant, and not a group of components.
  bool is_component() const { return is_dataset || attributes.contains("value"); }
  /// That of the dataset or the constant.
  std::optional<wire::Type> value_type() const;

  /// Throws Error if the attribute is there, but is not `count` numbers.
  std::optional<std::vector<double>> numbers(const std::string& attribute, size_t count) const;
  double number_or(const std::string& attribute, double otherwise) const;
  /// Empty unless the attribute is one text.
  std::string text(const std::string& attribute) const;
};

JITSTAGER_DECLARE_JSON(Attribute);
JITSTAGER_DECLARE_JSON(Entry);

struct Iteration {
  /// Takes the time and dt from the attributes of the iteration's group.
  Iteration(uint64_t number, const Entry& group);

  wire::StepInfo info;  ///< Its timestep is the iteration's number.
  double time_unit;
  std::map<std::string, Entry> species;
  std::map<std::string, Entry> meshes;
  bool is_beam_physics = false;
};

/// The iterations below the root of a file that has the standard's usual base path, in ascending
/// order. Throws Error if it is not openPMD.
std::vector<Iteration> iterations_in(const Entry& root);

}  // namespace jitstager::openpmd
