// Where cooked steps go. Storing takes three turns, of which the second is every stager's.
#pragma once

#include <memory>
#include <vector>

#include "formats/files/hdf5/compression.hpp"
#include "formats/files/step_header.hpp"
#include "formats/wire/run_directory.hpp"

namespace jitstager::stager {

/// What the stagers need to know to write their shares of a step.
struct Reservation {
  std::string stream;
  uint64_t step = 0;
  uint64_t rows = 0;
  std::vector<uint64_t> offsets;
};

/// One thread at a time uses a sink.
class StepSink {
 public:
  virtual ~StepSink() = default;

  /// On stager 0.
  virtual Reservation reserve(const files::StepHeader& header) = 0;
  /// On every stager that has taps of the stream. Returns what stager 0 must write for it.
  virtual std::vector<files::Piece> write(const Reservation& reservation, uint64_t first_row,
                                          const std::vector<wire::Table>& tables) = 0;
  /// On stager 0, once all have written. The step then survives any kill. Returns its summary,
  /// with the size and seal of what is stored.
  virtual files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                                    const std::vector<files::Piece>& pieces) = 0;
};

/// One openPMD file for each step.
std::unique_ptr<StepSink> make_step_files(wire::RunDirectory run, files::Compression compression);

}  // namespace jitstager::stager
