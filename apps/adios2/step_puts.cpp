#include "apps/adios2/step_puts.hpp"

#include <algorithm>
#include <cmath>
#include <regex>
#include <stdexcept>

namespace jitstager::adios {
namespace {

void check(smarttap* tap, int code) {
  if (code != SMARTTAP_OK) throw std::runtime_error(smarttap_error(tap));
}

void write_array(smarttap* tap, const std::string& name, const Variable& variable,
                 const Settings& settings) {
  const std::string plain = plain_name(name);
  if (variable.shape.empty())
    return check(
        tap, smarttap_scalar(tap, plain.c_str(), variable.type, variable.blocks.back().values()));
  const int dimensions = static_cast<int>(variable.shape.size());
  check(tap, smarttap_array(tap, plain.c_str(), variable.type, dimensions, variable.shape.data()));
  const std::vector<int64_t> ghosts(dimensions,
                                    settings.ghosts.contains(name) ? settings.ghosts.at(name) : 0);
  for (const Block& block : variable.blocks) {
    std::vector<int64_t> memory = block.count;
    for (int64_t& cells : memory) cells += 2 * ghosts[0];
    const smarttap_slab slab{dimensions,     block.start.data(), block.count.data(), nullptr,
                             settings.order, memory.data(),      ghosts.data()};
    check(tap, smarttap_write(tap, plain.c_str(), &slab, block.values()));
  }
}

/// Gives each block to the tap as a chunk. Returns the record count of the last block, which the
/// caller passes to smarttap_end.
size_t give_columns(smarttap* tap, const std::map<std::string, Variable*>& columns) {
  if (columns.empty()) return 0;
  for (const auto& [name, column] : columns)
    std::ranges::stable_sort(column->blocks, {}, &Block::start);
  const auto& [first_name, first] = *columns.begin();
  for (const auto& [name, column] : columns) {
    if (!std::ranges::equal(column->blocks, first->blocks, {}, &Block::count, &Block::count))
      throw std::runtime_error(std::string("the columns '")
                                   .append(name)
                                   .append("' and '")
                                   .append(first_name)
                                   .append("' were put in blocks of different lengths; name the "
                                           "columns with the parameter Columns"));
  }
  for (size_t b = 0; b < first->blocks.size(); ++b) {
    if (b > 0) check(tap, smarttap_chunk(tap, first->blocks[b - 1].count[0]));
    for (const auto& [name, column] : columns) {
      const Block& block = column->blocks[b];
      const auto stride =
          static_cast<ptrdiff_t>(block.bytes / std::max<int64_t>(block.count[0], 1));
      check(tap,
            smarttap_field(tap, plain_name(name).c_str(), column->type, block.values(), stride));
    }
  }
  return first->blocks.back().count[0];
}

}  // namespace

std::string plain_name(const std::string& name) {
  static const std::regex others("[^A-Za-z0-9_]");
  return std::regex_replace(name.substr(name.starts_with('/') ? 1 : 0), others, "_");
}

void Block::keep_copy() {
  if (borrowed == nullptr) return;
  copy.assign(static_cast<const char*>(borrowed), static_cast<const char*>(borrowed) + bytes);
  borrowed = nullptr;
}

void StepPuts::give(smarttap* tap, const Settings& settings, int64_t index) {
  const auto timestep = numbers.find(settings.timestep);
  const auto time = numbers.find(settings.time);
  check(tap, smarttap_begin(tap, timestep != numbers.end() ? std::llround(timestep->second) : index,
                            time != numbers.end() ? time->second : NAN));
  size_t records = 0;
  try {
    for (const auto& [name, text] : texts)
      check(tap, smarttap_text_attribute(tap, plain_name(name).c_str(), text.c_str()));
    std::map<std::string, Variable*> columns;
    for (auto& [name, variable] : variables) {
      if (settings.columns.contains(name)) {
        columns[name] = &variable;
      } else {
        write_array(tap, name, variable, settings);
      }
    }
    records = give_columns(tap, columns);
  } catch (const std::runtime_error& error) {
    smarttap_abandon(tap, error.what());
    throw;
  }
  check(tap, smarttap_end(tap, records));
}

}  // namespace jitstager::adios
