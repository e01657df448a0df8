// The columns of an openPMD species that another code, such as Warp or WarpX, gives.
//
// The record component a/b becomes the column a_b, in SI units. Each axis of `position`, with its
// `positionOffset` added, becomes a column named after the axis. A value that is given for a whole
// macroparticle becomes that of one of its particles.
#pragma once

#include <functional>

#include "formats/openpmd/entry.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::openpmd {

/// Values in memory. A constant has the stride 0.
struct Values {
  const char* first = nullptr;
  int64_t stride = 0;
  std::shared_ptr<const void> owner;
};

/// Gives the values of a dataset, or of one tile of it, packed and in the dataset's own type.
using Loader = std::function<Values(const Entry& dataset)>;

/// It points into the entry, which must outlive it. Its functions throw Error.
class Species {
 public:
  /// In the BeamPhysics extension, any record may have an offset, as `momentum` has
  /// `momentumOffset`. Otherwise only `position` does.
  Species(const Entry& species, bool is_beam_physics);

  const wire::Schema& schema() const { return schema_; }
  uint64_t rows() const { return rows_.value_or(constant_rows_); }
  /// Each column's values for the `rows` particles that `load` gives. Those that need no conversion
  /// are not copied.
  std::vector<Values> columns(uint64_t rows, const Loader& load) const;
  /// All particles, with the constants filled in.
  wire::Table read(const Loader& load) const;

 private:
  struct Component {
    const Entry* values = nullptr;
    double weighting_power = 0;  ///< The values are a particle's times its weighting to this power.

    bool needs_converting() const;
  };
  struct Source {
    Component main;
    std::optional<Component> offset;
  };

  Component open_component(const Entry& record, const std::string& axis);
  void add_column(const Entry& record, const std::string& path, Source source);
  void note_length(const Entry& component);
  /// In SI units, and for one particle.
  std::vector<double> convert(const Component& component, uint64_t rows, const Loader& load) const;

  wire::Schema schema_;
  std::vector<Source> sources_;
  const Entry* weighting_ = nullptr;
  std::optional<uint64_t> rows_;
  uint64_t constant_rows_ = 0;
};

/// The name of a species' stream. `taken` has those of the other species.
std::string stream_for(const std::string& species, const std::vector<std::string>& taken);

}  // namespace jitstager::openpmd
