// Where cooked steps go. Storing takes three turns, of which the second is every stager's.
#pragma once

#include <memory>

#include "formats/files/hdf5/step_writer.hpp"
#include "formats/wire/run_directory.hpp"

namespace jitstager::stager {

/// What the stagers need to know to write their shares of a step.
struct Reservation {
  std::string stream;
  uint64_t step = 0;
  uint64_t rows = 0;
  files::Offsets offsets;
  bool is_final = false;  ///< The header has been written, and only values are missing.
};

JITSTAGER_DECLARE_JSON(Reservation);

/// One thread at a time uses a sink.
class StepSink {
 public:
  /// One stager's way into a reserved step.
  class Writer {
   public:
    virtual ~Writer() = default;
    /// Returns what stager 0 must write for it.
    virtual std::vector<files::Piece> write_rows(uint64_t first_row,
                                                 const std::vector<wire::Table>& tables) = 0;
    /// `offset` counts bytes from the array's first cell.
    virtual void write_cells(size_t array, uint64_t offset, std::string_view bytes) = 0;
    /// Covers all that this host has written of the step.
    virtual void sync() = 0;
  };

  virtual ~StepSink() = default;

  /// On stager 0. Unless the header `is_final`, its checksums and annex may yet change.
  virtual Reservation reserve(const files::StepHeader& header, bool is_final) = 0;
  virtual std::unique_ptr<Writer> open(const Reservation& reservation) = 0;
  /// On stager 0, once all have written. The step then survives any kill. Returns its summary,
  /// with the size and seal of what is stored.
  virtual files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                                    const std::vector<files::Piece>& pieces) = 0;
  virtual void abandon(const Reservation& reservation) = 0;
};

/// One openPMD file for each step.
std::unique_ptr<StepSink> make_step_files(wire::RunDirectory run, files::Compression compression);

}  // namespace jitstager::stager
