// The summary of how a step was made. Both the step file and the journal hold it, and the journal
// adds the timing.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/files/seal.hpp"
#include "formats/grid/array.hpp"

namespace jitstager::files {

/// All are in seconds. The first five are each the longest that any block of the step spent in that
/// phase.
struct Timing {
  double blocked = 0;      ///< In smarttap_chunk and smarttap_end.
  double queued = 0;       ///< From then until the stager began to pull the block.
  double pulled = 0;       ///< Reading or mapping the block.
  double processed = 0;    ///< Cooking and checksums, including the wait for a worker.
  double stored = 0;       ///< From the last block being ready until the file had its name.
  double transformed = 0;  ///< The part of `stored` that transforms took.
  double time_to_data = 0;
  double since_interval = 0;  ///< Time to data, from the start of the preceding compute interval.
  /// From the step's last summary reaching stager 0 until the next step's feature set left it.
  double deliberated = 0;
  /// The CPU time of all stagers since each one's previous step of any stream.
  double stager_cpu = 0;
  /// The least and the mean of `blocked` over the ranks. These and `began` are absent from older
  /// journals.
  std::optional<double> least_blocked;
  std::optional<double> mean_blocked;
  std::optional<double> began;  ///< The wall time that time to data counts from.
};

/// One stager's rows of a step, in a file of their own.
struct Part {
  uint32_t stager = 0;
  uint64_t rows = 0;
};

/// The value of a SERIES in one step. In JSON it is a pair, with NaN and infinities as text.
struct SeriesValue {
  std::string name;
  double value = 0;
};

struct StepSummary {
  std::string stream;
  uint64_t step = 0;
  int64_t timestep = 0;
  uint64_t records_in = 0;
  uint64_t records_out = 0;
  uint32_t version = 1;                           ///< The operator's version.
  std::map<std::string, std::string> parameters;  ///< Every PARAM's value.
  std::string placement;                          ///< "tap", "stager" or "mixed".
  std::string transport;                          ///< "mapped", "fabric", "file" or "mixed".
  wire::Faults faults;
  std::string mismatch;              ///< If set, the step is stored unfiltered, and this says why.
  std::optional<uint64_t> bytes_in;  ///< The size of the records before the operator ran.
  uint64_t bytes_moved = 0;
  uint64_t bytes_stored = 0;
  std::optional<Timing> timing;
  Json features = Json::object();       ///< The features computed from this step, by label.
  Json features_used = Json::object();  ///< The features that its operator was given.
  /// The step that `features_used` and the sites of near() describe.
  std::optional<uint64_t> features_step;
  std::vector<std::string> kernels;  ///< Hashes of the kernels' C, whose text is in the journal.
  std::optional<Seal> seal;          ///< Only in the journal, like the timing.

  std::string untransformed;  ///< If set, the transforms were left out, and this says why.
  std::string derived_from;   ///< For bonds, the stream of their atoms.
  /// The number under which it was spilled, if another step took that number.
  std::optional<uint64_t> spilled_as;
  bool only_streamed = false;  ///< Under --no-store, so it has no file.

  std::vector<grid::Array> arrays;
  std::map<std::string, uint64_t> compaction;  ///< What the compactor counted.

  std::vector<Part> parts;
  std::string part_directory;           ///< Absolute, or relative to the run's directory.
  std::optional<uint64_t> pack_offset;  ///< Only in the journal.
  /// The id of the simulation that made it. It is empty under `apply`, and before format version 4.
  std::string simulation;
  uint64_t local_step = 0;  ///< How many steps that simulation had made before.
  /// Its producer described it in openPMD's terms, so it belongs to the series OUT/openpmd.
  bool is_openpmd = false;

  std::optional<double> time;       ///< The simulation's. It is absent before format version 4.
  std::vector<SeriesValue> series;  ///< In the snippet's order.
  std::map<std::string, uint32_t> profiles;  ///< By name, the number of axes.
  std::vector<std::string> alerts;
  bool asks_to_stop = false;
  /// The step has nothing to store but this summary, so its line in the journal is all of it.
  bool only_journalled = false;
  /// For such a step, what the dataset of that name would hold, in hexadecimal.
  std::string briefing;
  bool has_side_file = false;
  bool triggered = false;          ///< The trigger fired in this step.
  bool triggered_by_hand = false;  ///< `jitstager trigger` fired it.
  bool is_quiet = false;  ///< It lies outside every window of its trigger, so it has no records.

  bool has_file() const { return !only_streamed && !only_journalled; }
};

/// How often a stream has raised one text.
struct CountedAlert {
  std::string stream;
  std::string text;
  uint64_t count = 0;
  int64_t first_timestep = 0;
  int64_t last_timestep = 0;

  /// A line for people, without its newline.
  std::string describe() const;
};

class AlertTally {
 public:
  /// Returns those of the step's alerts that its stream had not raised before.
  std::vector<std::string> add(const StepSummary& step);
  /// In the order in which they first came.
  const std::vector<CountedAlert>& alerts() const { return alerts_; }

 private:
  std::vector<CountedAlert> alerts_;
};

/// An object with a key for each series.
Json as_object(const std::vector<SeriesValue>& series);

/// The path of a stager's part file. It is absolute, or relative to the run's directory.
Path part_name(const StepSummary& step, uint32_t stager);

/// A step that has no file.
struct Gap {
  std::string stream;
  uint64_t step = 0;
  int64_t timestep = 0;
  std::string reason;
};

JITSTAGER_DECLARE_JSON(SeriesValue);
JITSTAGER_DECLARE_JSON(CountedAlert);
JITSTAGER_DECLARE_JSON(Part);
JITSTAGER_DECLARE_JSON(Timing);
JITSTAGER_DECLARE_JSON(StepSummary);
JITSTAGER_DECLARE_JSON(Gap);

}  // namespace jitstager::files
