// Finds the frames of a text dump. A frame's lines are counted before any memory is set aside for
// its values, so a header's count cannot size an allocation, and are then parsed in parallel.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/files/frame_address.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"

namespace jitstager::files {
namespace {

constexpr size_t max_line_size = 1 << 20;
constexpr uint64_t rows_between_marks = addressable_rows / 2;

using Words = std::vector<std::string>;

class TextDump : public StepSource {
 public:
  explicit TextDump(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

  std::optional<InputStep> next() override {
    bytes_->consume(at_);
    cleaned_ -= std::min(cleaned_, std::exchange(at_, 0));
    timestep_.reset();
    if (!peek_line()) return std::nullopt;
    try {
      InputStep step;
      const Words names = read_header(step);
      const Words first_row = find_rows(step.rows);
      step.schema = settle_schema(names, first_row);
      step.load = [this, schema = step.schema, rows = step.rows] { return parse(schema, rows); };
      step.may_be_cut = unterminated_;
      step.address = address();
      ++frames_;
      return step;
    } catch (const CutShort&) {
      warn_of_cut();
      return std::nullopt;
    }
  }

 private:
  struct CutShort {};

  /// A mistake in a line that the file ends inside is only the sign of a writer that was stopped.
  [[noreturn]] void fail(const std::string& cause) const {
    if (unterminated_ && (frames_ > 0 || timestep_)) throw CutShort{};
    throw Error(where(line_) + cause);
  }

  void warn_of_cut() const {
    bytes_->options().warn(fmt::format(
        "{}: {} is incomplete and is left out: the file ends at line {}", bytes_->name(),
        timestep_ ? fmt::format("timestep {}", *timestep_) : "the last frame", line_));
  }

  /// Reads more, and turns each carriage return that no line feed follows into one.
  bool extend() {
    const bool more = bytes_->extend();
    clean();
    return more;
  }

  void clean() {
    char* data = bytes_->data();
    const size_t end = std::max<size_t>(bytes_->size(), 1) - 1;
    while (cleaned_ < end) {
      char* found = static_cast<char*>(std::memchr(data + cleaned_, '\r', end - cleaned_));
      cleaned_ = found == nullptr ? end : found - data + 1;
      if (found == nullptr || found[1] == '\n') continue;
      *found = '\n';
      is_as_in_file_ = false;
    }
  }

  /// The next line that has words, which stays the next. Nothing at the end of the file.
  std::optional<std::string_view> peek_line() {
    clean();
    while (true) {
      size_t end = bytes_->view().find('\n', at_);
      if (std::min(end, bytes_->size()) - at_ > max_line_size) {
        ++line_;
        fail(fmt::format("the line is longer than the limit of {} MiB", max_line_size >> 20));
      }
      if (end == std::string_view::npos && extend()) continue;
      const std::string_view line = bytes_->view().substr(at_, end - at_);
      if (has_words(line)) return line;
      if (end == std::string_view::npos) return std::nullopt;
      at_ = end + 1;
      ++line_;
    }
  }

  std::string_view take_line() {
    const std::optional<std::string_view> line = peek_line();
    if (!line) throw CutShort{};
    ++line_;
    unterminated_ = at_ + line->size() == bytes_->size();
    at_ += line->size() + (unterminated_ ? 0 : 1);
    return *line;
  }

  static Words words_of(std::string_view line) {
    const auto views = split_words(line);
    return {views.begin(), views.end()};
  }

  std::vector<double> take_numbers(size_t count, const char* what) {
    const std::string_view line = take_line();
    std::vector<double> numbers;
    const auto words = split_words(line);
    for (const std::string_view word : words) {
      if (const auto number = parse_real(word)) numbers.push_back(*number);
    }
    if (numbers.size() != count || words.size() != count) {
      fail(fmt::format("{} number{} expected for {}, found {}", count, count == 1 ? "" : "s", what,
                       excerpt(line)));
    }
    return numbers;
  }

  int64_t take_integer(const char* what) {
    const std::string_view line = take_line();
    const auto words = split_words(line);
    const auto number = words.size() == 1 ? parse_integer(words[0]) : std::nullopt;
    if (!number) fail(fmt::format("an integer expected for {}, found {}", what, excerpt(line)));
    return *number;
  }

  /// The words after "ITEM:".
  Words take_item() {
    const std::string_view line = take_line();
    Words words = words_of(line);
    if (words.size() < 2 || words[0] != "ITEM:") {
      const char* hint = frames_ > 0 ? "; has the last frame more rows than its header says?"
                                     : "; this is no LAMMPS dump, or one written with `header no`, "
                                       "whose frames cannot be told apart";
      fail("an ITEM: line expected, found " + excerpt(line) + (timestep_ ? "" : hint));
    }
    words.erase(words.begin());
    return words;
  }

  /// Returns the names of the columns.
  Words read_header(InputStep& step) {
    Words label;  // `dump_modify label` may have several words.
    while (true) {
      Words item = take_item();
      if (!label.empty() && std::ranges::mismatch(label, item).in1 == label.end()) {
        if (!timestep_) fail("the frame has no ITEM: TIMESTEP");
        if (unterminated_ && step.rows > 0) throw CutShort{};
        if (label != Words{"ATOMS"}) {
          step.info.attributes.push_back(
              {item_attribute, 0, fmt::format("{}", fmt::join(label, "_"))});
        }
        step.info.units = units_;
        item.erase(item.begin(), item.begin() + std::ssize(label));
        return item;
      }
      if (item[0] == "UNITS") {
        units_ = words_of(take_line())[0];
      } else if (item[0] == "TIME") {
        step.info.time = take_numbers(1, "the time")[0];
      } else if (item[0] == "TIMESTEP") {
        if (timestep_) fail(fmt::format("timestep {} has a header but no rows", *timestep_));
        timestep_ = step.info.timestep = take_integer("the timestep");
      } else if (item.size() >= 3 && item[0] == "NUMBER" && item[1] == "OF") {
        label.assign(item.begin() + 2, item.end());
        const int64_t count = take_integer("the count");
        if (count < 0) fail("the count is negative");
        step.rows = count;
      } else if (item.size() >= 2 && item[0] == "BOX" && item[1] == "BOUNDS") {
        step.info.box = read_box({item.begin() + 2, item.end()});
      } else {
        fail("ITEM: " + excerpt(item[0]) +
             (!label.empty() ? " is not part of an atom, custom or local dump"
                             : " comes before ITEM: NUMBER OF"));
      }
    }
  }

  wire::Box read_box(Words words) {
    const bool general = !words.empty() && words[0] == "abc";
    const bool tilted = !words.empty() && words[0] == "xy";
    words.erase(words.begin(),
                words.begin() + std::min<ptrdiff_t>(std::ssize(words), general  ? 2
                                                                       : tilted ? 3
                                                                                : 0));
    // Versions before 2011 wrote no flags. Most of their boxes were periodic.
    const std::string boundary =
        words.empty() ? "pp pp pp" : fmt::format("{}", fmt::join(words, " "));
    if (!wire::is_boundary(boundary)) fail(excerpt(boundary) + " are not three boundary flags");
    std::array<wire::Vector3, 3> cell{};
    std::array<wire::Vector3, 4> by_place{};  // The first number of each line, the second, ...
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto numbers = take_numbers(general ? 4 : tilted ? 3 : 2, "the box");
      for (size_t i = 0; i < numbers.size(); ++i) by_place[i][axis] = numbers[i];
      if (general) std::copy_n(numbers.begin(), 3, cell[axis].begin());
    }
    if (general) return wire::Box::general(by_place[3], cell, boundary);
    return box_from_bounds(by_place[0], by_place[1],
                           tilted ? std::optional(by_place[2]) : std::nullopt, boundary);
  }

  /// Returns the words of the first row.
  Words find_rows(uint64_t rows) {
    marks_.clear();
    header_line_ = line_;
    Words first;
    for (uint64_t row = 0; row < rows; ++row) {
      if (row % rows_between_marks == 0) marks_.push_back({at_, line_, row});
      const std::string_view line = take_line();
      if (row == 0) first = words_of(line);
      if (line[0] == 'I' && line.starts_with("ITEM:")) {
        fail(fmt::format("timestep {} has {} rows, but its header says {}", *timestep_, row, rows));
      }
    }
    marks_.push_back({at_, line_, rows});
    return first;
  }

  wire::Schema settle_schema(const Words& names, const Words& first_row) {
    wire::Schema schema;
    try {
      schema = dump_schema(names, first_row.size(), bytes_->options());
    } catch (const Error& error) {
      line_ = header_line_;
      fail(error.what());
    }
    // A header does not tell type labels from types, nor what a renamed column holds. Labels
    // cannot start with a digit, so one row settles it; an empty frame follows the one before.
    for (size_t c = 0; c < schema.size(); ++c) {
      const std::string& name = schema[c].name;
      if ((name != "type" && wire::lammps_type(name)) ||
          find_column(bytes_->options().columns, name)) {
        continue;
      }
      if (first_row.size() == schema.size()) {
        holds_text_[name] =
            !parse_real(first_row[c]) && !std::strchr("0123456789+-.", first_row[c][0]);
      }
      if (holds_text_[name]) schema[c].type = wire::Type::text;
    }
    return schema;
  }

  std::optional<wire::Table> parse(const wire::Schema& schema, uint64_t rows) {
    // Fresh pages cost a good part of parsing, so the last frame's are used again if they are free.
    if (room_.schema != schema || room_.rows < rows || room_.owner.use_count() != 1) {
      room_ = {};
      room_ = wire::Table::allocate(schema, rows + rows / 8);
    }
    const size_t spans = marks_.size() - 1;
    const size_t threads = std::min(bytes_->options().threads, spans);
    std::vector<std::optional<BadRow>> bad(threads);
    posix::in_parallel(threads, [&](size_t t) {
      const TextMark& from = marks_[spans * t / threads];
      const TextMark& to = marks_[spans * (t + 1) / threads];
      bad[t] =
          parse_rows(bytes_->view().substr(from.offset, to.offset - from.offset), room_, from.row);
      if (bad[t]) bad[t]->line += from.line + 1;
    });
    for (const std::optional<BadRow>& row : bad) {
      if (!row) continue;
      if (unterminated_ && row->line == line_ && !row->has_surplus) {
        warn_of_cut();
        return std::nullopt;
      }
      throw Error(where(row->line) + row->cause);
    }
    if (unterminated_ && rows > 0) {
      bytes_->options().warn(where(line_) +
                             "the last line is unterminated, so its last value may "
                             "have been cut short");
    }
    return room_.slice(0, rows);
  }

  std::optional<FrameAddress> address() const {
    const std::optional<uint64_t> start = bytes_->file_offset();
    if (!start || !is_as_in_file_ || unterminated_) return std::nullopt;
    FrameAddress found{bytes_->name(), std::nullopt, marks_};
    for (TextMark& mark : found.marks) mark.offset += *start;
    return found;
  }

  std::string where(uint64_t line) const {
    return fmt::format("{}, line {}: ", bytes_->name(), line);
  }

  std::unique_ptr<ByteStream> bytes_;
  size_t at_ = 0;       ///< The next line's offset in the window.
  size_t cleaned_ = 0;  ///< How far carriage returns have been looked for.
  uint64_t line_ = 0;   ///< The number of the last line taken.
  uint64_t header_line_ = 0;
  bool unterminated_ = false;
  bool is_as_in_file_ = true;
  uint64_t frames_ = 0;
  std::optional<int64_t> timestep_;
  std::string units_;
  std::map<std::string, bool> holds_text_;
  std::vector<TextMark> marks_;
  wire::Table room_;
};

}  // namespace

std::unique_ptr<StepSource> open_text_dump(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<TextDump>(std::move(bytes));
}

}  // namespace jitstager::files
