// The storage layouts. A step is stored in three calls: stager 0 reserves room for it, every stager
// writes its rows, and stager 0 commits it.
#pragma once

#include <memory>

#include "formats/files/hdf5/step_writer.hpp"
#include "formats/files/step_data.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/control/launch.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// A stream's step as it goes to storage, with one stager's share of its values.
struct OutputStep {
  files::StepHeader header;
  std::vector<uint64_t> first_rows;  ///< Each stager's first row, and then the total.
  files::StepData data;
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

/// What each stager reports to stager 0 after it has written its rows.
struct WriteResult {
  files::Seal::Extents chunks;  ///< Where all compressed chunks lie. Only stager 0 knows that.
  uint64_t bytes_apart = 0;     ///< The size of this stager's part file, if it has one.
  std::vector<files::Fragment> ends;  ///< What stager 0 writes in pages that several hosts share.
};

JITSTAGER_DECLARE_JSON(WriteResult);

/// One thread at a time uses a sink.
class StepSink {
 public:
  virtual ~StepSink() = default;

  /// Called on stager 0. Unless `is_final`, the header's checksums and auxiliary datasets may still
  /// change before the commit.
  virtual Reservation reserve(OutputStep& output_step, bool is_final) = 0;
  /// Collective. Each stager writes and syncs its rows, and the compressed `chunks` that it has
  /// made of arrays. With `syncs_anyway` it syncs even if it has no rows left to write.
  virtual WriteResult write(Communicator& communicator, const Reservation& reservation,
                            const OutputStep& output_step, std::vector<files::Chunk> chunks,
                            bool syncs_anyway) = 0;
  /// On stager 0, once all have written. The step then survives any kill. Returns its summary,
  /// with the size and seal of what is stored.
  virtual files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                                    const WriteResult& all) = 0;
  /// Undoes what this stager has done for a step that is not committed.
  virtual void abandon(const Reservation& reservation, uint32_t stager) = 0;
};

/// Where write_range() is to put the ends of a stager's ranges: null if it can write them itself.
inline std::vector<files::Fragment>* ends_for(const Launch& launch, uint32_t stager,
                                              WriteResult& result) {
  return launch.spans_hosts && stager != 0 ? &result.ends : nullptr;
}

/// Opens a reserved step's temporary file, to write arrays, or rows as their blocks arrive.
posix::File open_unfinished(const Launch& launch, const Reservation& reservation);

/// One openPMD file for each step.
std::unique_ptr<StepSink> make_step_files(const Launch& launch);
/// One openPMD file for each step, which only refers to the part files that the stagers write.
std::unique_ptr<StepSink> make_parts(const Launch& launch);
/// One pack file for the whole run. Steps that have arrays still get files of their own.
/// `claim_room` is as in Registry.
std::unique_ptr<StepSink> make_pack(const Launch& launch,
                                    std::function<uint64_t(uint64_t)> claim_room);

}  // namespace jitstager::stager
