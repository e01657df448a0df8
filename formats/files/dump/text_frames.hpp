// The base of the readers of text formats. It handles lines and their numbers, files that end
// inside a frame, and rows of words. A frame's lines are counted before memory is allocated for
// them, so a false count in a header cannot cause a huge allocation. They are then parsed in
// parallel.
#pragma once

#include <map>

#include "formats/files/dump/byte_stream.hpp"
#include "formats/files/dump/plain_text.hpp"

namespace jitstager::files {

class TextFrames : public StepSource {
 public:
  static constexpr size_t max_line_size = 1 << 20;

  explicit TextFrames(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

  std::optional<InputStep> next() final;

 protected:
  using Words = std::vector<std::string>;

  /// Thrown by a reader when the file ends inside a frame, which is then left out with a warning.
  struct CutShort {};

  /// Reads enough of a frame to describe it. Called only when a line with words remains.
  virtual InputStep read_frame() = 0;
  /// Whether a line can only belong to a header, and so shows that rows are missing before it.
  virtual bool starts_frame(std::string_view line) const = 0;

  /// Throws Error about the last line taken. If the file ends inside that line, its writer was
  /// probably stopped there, so this throws CutShort instead.
  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_at(uint64_t line, const std::string& cause) const;
  /// The start of a message about that line.
  std::string where(uint64_t line) const;

  /// Returns the next line without consuming it, or nullopt at the end of the file. Lines without
  /// words are skipped unless `any` is set. The view is valid until another line is read.
  std::optional<std::string_view> peek_line(bool any = false);
  /// Throws CutShort at the end of the file.
  std::string_view take_line(bool any = false);
  static Words words_of(std::string_view line);

  /// Consumes `step.rows` lines, and sets the step's address. Returns the words of the first row.
  /// A line that begins with one of `row_starts` must have words and must not start a frame.
  Words take_rows(InputStep& step, CharacterRange row_starts);
  /// Sets `step.load` and `step.load_lazily` to parse the rows from the last take_rows(), using the
  /// step's schema.
  void load_taken_rows(InputStep& step);
  /// The columns that a LAMMPS header names. A mistake in them is blamed on `line`.
  wire::Schema lammps_schema(const Words& names, const Words& first_row, uint64_t line);

  const ReadOptions& options() const { return bytes_->options(); }
  uint64_t frames_read() const { return frames_; }
  /// The number of the last line taken.
  uint64_t line_number() const { return line_; }
  /// Whether the last line taken has no line end.
  bool is_unterminated() const { return unterminated_; }
  /// The timestep of the frame being read, once note_timestep() has been called.
  const std::optional<int64_t>& timestep() const { return timestep_; }
  void note_timestep(InputStep& step, int64_t number) { timestep_ = step.info.timestep = number; }

 private:
  void warn_of_cut() const;
  void normalise_line_ends();
  std::optional<LazyRows> parse(const wire::Schema& schema, uint64_t rows,
                                const std::set<std::string>& left_for_later);

  std::unique_ptr<ByteStream> bytes_;
  size_t at_ = 0;          ///< The next line's offset in the window.
  size_t normalised_ = 0;  ///< The offset up to which lone carriage returns have been replaced.
  uint64_t line_ = 0;
  bool unterminated_ = false;
  /// False once a line end has been replaced, after which the file cannot be reread by offset.
  bool is_as_in_file_ = true;
  uint64_t frames_ = 0;
  std::optional<int64_t> timestep_;
  std::map<std::string, bool> holds_text_;
  std::vector<TextMark> marks_;
  wire::Table reused_table_;
  std::vector<const char*> row_starts_;
};

}  // namespace jitstager::files
