// The iterations of the openPMD files that other codes write, in HDF5 or in ADIOS2's BP formats.
#pragma once

#include <memory>

#include "formats/files/hdf5/node.hpp"
#include "formats/openpmd/entry.hpp"

namespace jitstager::files {

/// Reads one file after another. Its functions throw Error.
class IterationReader {
 public:
  virtual ~IterationReader() = default;

  /// An iteration that has no number, as in a BeamPhysics file of one bunch, gets `unnumbered`.
  virtual void open(const Path& path, uint64_t unnumbered) = 0;
  virtual std::optional<openpmd::Iteration> next() = 0;
  /// Reads a whole dataset of the last iteration, in its own type.
  virtual void read(const openpmd::Entry& dataset, char* into) = 0;
};

std::unique_ptr<IterationReader> make_hdf5_reader();
/// Throws UsageError if this build has no ADIOS2.
std::unique_ptr<IterationReader> make_bp_reader();

/// The paths of an HDF5 file's iterations, by their numbers. Throws Error if it is not openPMD.
std::map<uint64_t, std::string> iterations_of(const h5::Node& file, uint64_t unnumbered);

}  // namespace jitstager::files
