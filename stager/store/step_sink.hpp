// Where cooked steps go. Storing takes three turns, of which the second is every stager's.
#pragma once

#include <memory>

#include "formats/files/hdf5/step_writer.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/control/launch.hpp"

namespace jitstager::stager {

/// A stream's step as it goes to storage, with one stager's rows of it.
struct OutputStep {
  files::StepHeader header;
  std::vector<uint64_t> first_rows;  ///< Of each stager, and then the end.
  std::vector<wire::Table> tables;
};

/// What the stagers need to know to write their shares of a step.
struct Reservation {
  std::string stream;
  uint64_t step = 0;
  files::Offsets offsets;
  bool is_final = false;  ///< The header has been written, and only values are missing.
  std::vector<uint64_t>
      extents;  ///< In a pack: the span's start, each stager's extent, and its end.
};

JITSTAGER_DECLARE_JSON(Reservation);

/// What a stager's writing leaves for stager 0.
struct WriteResult {
  std::vector<files::Piece> pieces;  ///< To write for it.
  uint64_t bytes_apart = 0;          ///< In a part of its own.
};

JITSTAGER_DECLARE_JSON(WriteResult);

/// One thread at a time uses a sink.
class StepSink {
 public:
  virtual ~StepSink() = default;

  /// On stager 0. Unless the header `is_final`, its checksums and annex may yet change.
  virtual Reservation reserve(OutputStep& output_step, bool is_final) = 0;
  /// On every stager. It syncs too, and with `syncs_anyway` even if it has no rows left to write.
  virtual WriteResult write(const Reservation& reservation, const OutputStep& output_step,
                            uint32_t stager, bool syncs_anyway) = 0;
  /// On stager 0, once all have written. The step then survives any kill. Returns its summary,
  /// with the size and seal of what is stored.
  virtual files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                                    const WriteResult& all) = 0;
  /// Undoes what this stager has done for a step that is not committed.
  virtual void abandon(const Reservation& reservation, uint32_t stager) = 0;
};

/// The file that a reserved step's arrays go to, and its rows where they are written as they come.
posix::File open_unfinished(const Launch& launch, const Reservation& reservation);

/// One openPMD file for each step.
std::unique_ptr<StepSink> make_step_files(const Launch& launch);
/// The same, but it only presents the parts that the stagers write for themselves.
std::unique_ptr<StepSink> make_parts(const Launch& launch);
/// Steps that have arrays still get files. `claim_room` is as in Registry.
std::unique_ptr<StepSink> make_pack(const Launch& launch,
                                    std::function<uint64_t(uint64_t)> claim_room);

}  // namespace jitstager::stager
