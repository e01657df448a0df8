// What a program has Put in one ADIOS2 step, and how that goes to a tap.
#pragma once

#include <smarttap.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace jitstager::adios {

/// The engine's parameters.
struct Settings {
  std::set<std::string> columns;  ///< The variables that are columns; the others are arrays.
  smarttap_order order = SMARTTAP_C_ORDER;
  std::map<std::string, int64_t> ghosts;  ///< By variable, the cells that surround each block.
  std::string timestep = "timestep";
  std::string time = "time";
};

struct Block {
  std::vector<int64_t> start;
  std::vector<int64_t> count;
  const void* borrowed = nullptr;  ///< The program's memory, until there is a copy.
  size_t bytes = 0;
  std::vector<char> copy;

  const void* values() const { return borrowed != nullptr ? borrowed : copy.data(); }
  void keep_copy();
};

struct Variable {
  smarttap_type type = SMARTTAP_F64;
  std::vector<int64_t> shape;  ///< Empty for a single value or a local array.
  std::vector<Block> blocks;
};

struct StepPuts {
  std::map<std::string, Variable> variables;
  std::map<std::string, double> numbers;  ///< The variables that are single values.
  std::map<std::string, std::string> texts;

  /// Gives all of this to the tap as one step. Throws std::runtime_error if any of it fails.
  void give(smarttap* tap, const Settings& settings, int64_t index);
};

/// Returns an ADIOS2 name with `_` in place of each character that a stream, column or array name
/// may not contain.
std::string plain_name(const std::string& name);

}  // namespace jitstager::adios
