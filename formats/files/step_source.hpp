// Steps read from files, whatever their format.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/files/dump/lazy_rows.hpp"
#include "formats/files/step_data.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::files {

/// A place in a text dump where parsing can start.
struct TextMark {
  uint64_t offset = 0;
  uint64_t line = 0;
  uint64_t row = 0;
};

/// Where a frame lies on disk, so that load_rows() in frame_address.hpp can read part of it. The
/// frame is one of our own steps, or belongs to an uncompressed text dump.
struct FrameAddress {
  std::string path;
  std::optional<uint64_t> offset;  ///< Set if the step is in a pack.
  std::vector<TextMark> marks;     ///< Only for a text dump. The last marks the frame's end.
};

struct InputStep {
  std::string stream = "atoms";
  uint64_t index = 0;  ///< Within its stream.
  wire::StepInfo info;
  wire::Schema schema;
  uint64_t rows = 0;
  /// Reads the values, which is the slow part. Call it before asking the source for more.
  /// It gives nothing, after a warning, if the step turns out to be cut off by the end of its file.
  std::function<std::optional<StepData>()> load;
  /// Set for a frame of text. It is like `load`, but the named columns are checked and not parsed.
  std::function<std::optional<LazyRows>(const std::set<std::string>& left_for_later)> load_lazily;
  std::optional<FrameAddress> address;
  bool may_be_cut = false;  ///< `load` can return nullopt only if this is set.
  double began = 0;         ///< As in StepHeader, for our own steps.
  double interval_began = 0;
  uint64_t rows_left_out = 0;  ///< For our own steps, the records that their operator did not keep.
  std::vector<grid::Array> arrays;  ///< `load` gives each one whole.
};

/// Bad data throws Error, naming the file and the place. Earlier steps remain good.
class StepSource {
 public:
  virtual ~StepSource() = default;
  virtual std::optional<InputStep> next() = 0;
  /// The streams of all its steps. Call it before next().
  virtual std::vector<std::string> streams() const { return {InputStep().stream}; }
};

class PipeSet;

struct ReadOptions {
  /// The names of the columns of a dump whose header has none; for others, the types to use in
  /// place of the usual ones.
  wire::Schema columns;
  size_t threads = 1;
  /// How many frames of the series came before this file. Frames that have no timestep are numbered
  /// on from there.
  uint64_t first_frame = 0;
  /// At the end of the file, wait for more, until nothing has come for `idle_timeout` seconds.
  bool follow = false;
  double idle_timeout = 0;
  /// Polled while waiting for input. Once it returns true, reading ends as at the end of the file.
  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  std::shared_ptr<PipeSet> pipes;  ///< Set while the files of several ranks are read side by side.
};

/// Opens dumps, openPMD files or their directory, runs' directories, patterns with `*`, `%` or
/// `%T`, or "-" for standard input. Throws UsageError for a name that matches nothing.
std::unique_ptr<StepSource> open_steps(const std::vector<std::string>& names,
                                       const ReadOptions& options);

/// The columns that a producer gave, without the coordinates that were worked out from them.
std::vector<size_t> given_columns(const wire::Schema& schema);

/// The text attribute that carries the label of a `dump local`, such as ENTRIES.
constexpr const char* item_attribute = "lammps_item";

}  // namespace jitstager::files
