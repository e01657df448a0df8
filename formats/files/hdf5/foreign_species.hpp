// Reads an openPMD species that another code, such as Warp or WarpX, wrote.
//
// The record component a/b becomes the column a_b, in SI units. Each axis of `position`, with its
// `positionOffset` added, becomes a column named after the axis. A value that the file gives for a
// whole macroparticle becomes that of one of its particles.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

class ForeignSpecies {
 public:
  /// In the BeamPhysics extension, any record may have an offset, as `momentum` has
  /// `momentumOffset`. Otherwise only `position` does.
  ForeignSpecies(const h5::Node& species, bool is_beam_physics);

  const wire::Schema& schema() const { return schema_; }
  uint64_t rows() const { return rows_.value_or(constant_rows_); }
  wire::Table read() const;

 private:
  struct Component {
    h5::Node values;
    double weighting_power = 0;  ///< The values are a particle's times its weighting to this power.
  };
  struct Source {
    Component main;
    std::optional<Component> offset;
  };

  Component open_component(const h5::Node& species, const std::string& record,
                           const std::string& axis);
  void add_column(const h5::Node& record, const std::string& path, Source source);
  void note_length(const h5::Node& component);

  wire::Schema schema_;
  std::vector<Source> sources_;
  std::optional<h5::Node> weighting_;
  std::optional<uint64_t> rows_;
  uint64_t constant_rows_ = 0;
};

}  // namespace jitstager::files
