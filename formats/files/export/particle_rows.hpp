// For formats whose readers want the same particles in every frame. Each id that any step holds
// gets a row, in the order of the ids.
#pragma once

#include "formats/files/export/exporters.hpp"

namespace jitstager::files {

class ParticleRows {
 public:
  /// Reads every step. `format` is the name that messages use.
  ParticleRows(const ExportSteps& steps, std::string format);

  /// The bits of each id, or the rows' numbers if the steps are whole and have no ids.
  const std::vector<int64_t>& ids() const { return ids_; }
  /// The row of each of a step's records.
  std::vector<size_t> places_of(const wire::Table& table) const;
  /// The step with a record for every id. Those that it lacks hold their id, and NaN, 0 or no text.
  wire::Table padded(const wire::Table& table) const;

 private:
  std::vector<int64_t> ids_of(const wire::Table& table) const;

  std::string format_;
  std::vector<int64_t> ids_;
};

}  // namespace jitstager::files
