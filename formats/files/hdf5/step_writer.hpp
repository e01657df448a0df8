// Writes steps as openPMD 1.1.
//
// HDF5 can damage earlier data when it is killed, so each step has a file of its own, made under a
// temporary name. One process creates it, the stagers fill it with plain writes, and it is renamed.
#pragma once

#include <memory>
#include <vector>

#include "formats/files/hdf5/compression.hpp"
#include "formats/files/shared_file.hpp"
#include "formats/files/step_header.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::files {

/// The file offsets at which values start. `columns` is empty if the step has no rows, is
/// compressed, or is stored in part files. `arrays` is empty if the step is compressed.
struct Offsets {
  std::vector<uint64_t> columns;
  std::vector<uint64_t> arrays;
};

JITSTAGER_DECLARE_JSON(Offsets);

/// Creates a step file with room for the values. Room that is never written reads as zeros, so the
/// caller must fill it all. Unless `is_final`, the header's checksums and provenance are not
/// written yet, and the caller must later call finish_step_file().
Offsets create_step_file(const Path& path, const StepHeader& header, bool is_final);

/// Writes rows from `first_row` on. It calls no HDF5, and many processes may do it at once.
/// `ends` is as for write_range().
void fill_step_file(const posix::File& file, const Offsets& offsets, uint64_t first_row,
                    const std::vector<wire::Table>& tables, std::vector<Fragment>* ends = nullptr);

/// Makes room in a compressed step's file for each writer's chunks, and returns their offsets. The
/// writers must fill them all.
std::vector<std::vector<uint64_t>> place_chunks(const Path& path, const StepHeader& header,
                                                const std::vector<std::vector<ChunkRoom>>& rooms);

/// Adds the checksums and the provenance, and syncs.
void finish_step_file(const Path& path, const StepHeader& header, const Offsets& offsets);

struct LinkedStep {
  StepHeader header;
  Path file;  ///< Relative to the directory of the file that links to it.
};

/// Writes a file of a file-based series whose iteration is the steps' timestep. It holds no values,
/// but only links to their species and meshes. Of two meshes with one name, the first is taken.
void write_linked_iteration(const Path& path, const std::vector<LinkedStep>& steps);

/// A group-based series: all steps and streams in one file, for export.
class SeriesWriter {
 public:
  explicit SeriesWriter(const Path& path);
  ~SeriesWriter();

  void add(const StepHeader& header, const wire::Table& table, const ArrayReader& read_array);
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace jitstager::files
