// Writes steps as openPMD 1.1.
//
// HDF5 can damage earlier data when it is killed, so each step has a file of its own, made under a
// temporary name. One process creates it, the stagers fill it with plain writes, and it is renamed.
#pragma once

#include <memory>
#include <vector>

#include "formats/files/hdf5/compression.hpp"
#include "formats/files/step_header.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::files {

/// Creates an uncompressed step file with room for the values, and returns where in the file each
/// column starts. Room that is never written reads as zeros, so the caller must cover it all.
std::vector<uint64_t> create_step_file(const Path& path, const StepHeader& header);

/// Writes and syncs rows from `first_row` on. It calls no HDF5, and many processes may do it at
/// once.
void fill_step_file(const Path& path, const std::vector<uint64_t>& offsets, uint64_t first_row,
                    const std::vector<wire::Table>& tables);

/// Writes and syncs a whole compressed step file.
void write_compressed_step_file(const Path& path, const StepHeader& header,
                                const std::vector<Piece>& pieces);

/// A group-based series: all steps and streams in one file, for export.
class SeriesWriter {
 public:
  explicit SeriesWriter(const Path& path);
  ~SeriesWriter();

  void add(const StepHeader& header, const wire::Table& table);
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace jitstager::files
