// Reads an openPMD species that another code, such as Warp or WarpX, wrote.
//
// The record component a/b becomes the column a_b, in SI units. Each axis of `position`, with its
// `positionOffset` added, becomes a column named after the axis.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/wire/table.hpp"

namespace jitstager::files {

class ForeignSpecies {
 public:
  explicit ForeignSpecies(const h5::Node& species);

  const wire::Schema& schema() const { return schema_; }
  uint64_t rows() const { return rows_.value_or(constant_rows_); }
  wire::Table read() const;

 private:
  struct Source {
    h5::Node values;
    std::optional<h5::Node> offset;
  };

  void add_column(const h5::Node& record, h5::Node component, const std::string& path,
                  std::optional<h5::Node> offset);
  void note_length(const h5::Node& component);

  wire::Schema schema_;
  std::vector<Source> sources_;
  std::optional<uint64_t> rows_;
  uint64_t constant_rows_ = 0;
};

}  // namespace jitstager::files
