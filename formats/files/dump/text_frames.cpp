#include "formats/files/dump/text_frames.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/files/frame_address.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"

namespace jitstager::files {
namespace {

constexpr uint64_t rows_between_marks = addressable_rows / 2;

}  // namespace

std::optional<InputStep> TextFrames::next() {
  bytes_->consume(at_);
  normalised_ -= std::min(normalised_, std::exchange(at_, 0));
  timestep_.reset();
  if (!peek_line()) return std::nullopt;
  try {
    InputStep step = read_frame();
    ++frames_;
    return step;
  } catch (const CutShort&) {
    warn_of_cut();
    return std::nullopt;
  }
}

void TextFrames::fail(const std::string& cause) const { fail_at(line_, cause); }

void TextFrames::fail_at(uint64_t line, const std::string& cause) const {
  if (unterminated_ && line >= line_ && (frames_ > 0 || timestep_)) throw CutShort{};
  throw Error(where(line) + cause);
}

void TextFrames::warn_of_cut() const {
  options().warn(
      fmt::format("{}: {} is incomplete and is left out: the file ends at line {}", bytes_->name(),
                  timestep_ ? fmt::format("timestep {}", *timestep_) : "the last frame", line_));
}

/// Turns each carriage return that is not followed by a line feed into a line feed.
void TextFrames::normalise_line_ends() {
  char* data = bytes_->data();
  const size_t end = std::max<size_t>(bytes_->size(), 1) - 1;
  while (normalised_ < end) {
    char* found = static_cast<char*>(std::memchr(data + normalised_, '\r', end - normalised_));
    normalised_ = found == nullptr ? end : found - data + 1;
    if (found == nullptr || found[1] == '\n') continue;
    *found = '\n';
    is_as_in_file_ = false;
  }
}

std::optional<std::string_view> TextFrames::peek_line(bool any) {
  while (true) {
    normalise_line_ends();
    const size_t end = bytes_->view().find('\n', at_);
    if (std::min(end, bytes_->size()) - at_ > max_line_size) {
      ++line_;
      fail(fmt::format("the line is longer than the limit of {} MiB", max_line_size >> 20));
    }
    const bool is_last = end == std::string_view::npos;
    if (is_last && bytes_->extend()) continue;
    const std::string_view line = bytes_->view().substr(at_, end - at_);
    if (has_words(line) || (any && (!is_last || !line.empty()))) return line;
    if (is_last) return std::nullopt;
    at_ = end + 1;
    ++line_;
  }
}

std::string_view TextFrames::take_line(bool any) {
  const std::optional<std::string_view> line = peek_line(any);
  if (!line) throw CutShort{};
  ++line_;
  unterminated_ = at_ + line->size() == bytes_->size();
  at_ += line->size() + (unterminated_ ? 0 : 1);
  return *line;
}

TextFrames::Words TextFrames::words_of(std::string_view line) {
  const auto views = split_words(line);
  return {views.begin(), views.end()};
}

TextFrames::Words TextFrames::take_rows(InputStep& step, CharacterRange row_starts) {
  marks_.clear();
  Words first;
  for (uint64_t row = 0; row < step.rows; ++row) {
    if (row % rows_between_marks == 0) marks_.push_back({at_, line_, row});
    const std::string_view line = take_line();
    if (row == 0) first = words_of(line);
    if (starts_frame(line)) {
      fail(fmt::format("timestep {} has {} rows, but its header says {}", step.info.timestep, row,
                       step.rows));
    }
    const Lines plain =
        leading_lines(bytes_->view().substr(at_, max_line_size), row_starts,
                      std::min(step.rows - row, rows_between_marks - row % rows_between_marks) - 1);
    at_ += plain.bytes;
    line_ += plain.count;
    row += plain.count;
  }
  marks_.push_back({at_, line_, step.rows});
  if (const std::optional<uint64_t> start = bytes_->file_offset();
      start && is_as_in_file_ && !unterminated_) {
    step.address = {bytes_->name(), std::nullopt, marks_};
    for (TextMark& mark : step.address->marks) mark.offset += *start;
  }
  return first;
}

void TextFrames::load_taken_rows(InputStep& step) {
  step.load_lazily = std::bind_front(&TextFrames::parse, this, step.schema, step.rows);
  step.load = [load = step.load_lazily]() -> std::optional<StepData> {
    const std::optional<LazyRows> rows = load({});
    if (!rows) return std::nullopt;
    return rows->table();
  };
  step.may_be_cut = unterminated_;
}

wire::Schema TextFrames::lammps_schema(const Words& names, const Words& first_row, uint64_t line) {
  wire::Schema schema;
  try {
    schema = dump_schema(names, first_row.size(), options());
  } catch (const Error& error) {
    fail_at(line, error.what());
  }
  // A header does not say whether `type` holds numbers or labels, nor what a renamed column holds.
  // Labels cannot start with a digit, so the first row decides. An empty frame keeps the types of
  // the frame before.
  for (size_t c = 0; c < schema.size(); ++c) {
    const std::string& name = schema[c].name;
    if ((name != "type" && wire::lammps_type(name)) || find_column(options().columns, name))
      continue;
    if (first_row.size() == schema.size()) {
      holds_text_[name] =
          !parse_real(first_row[c]) && !std::strchr("0123456789+-.", first_row[c][0]);
    }
    if (holds_text_[name]) schema[c].type = wire::Type::text;
  }
  return schema;
}

std::optional<LazyRows> TextFrames::parse(const wire::Schema& schema, uint64_t rows,
                                          const std::set<std::string>& left_for_later) {
  // Touching fresh pages is a large part of the cost of parsing, so the last frame's table is
  // reused if nothing else holds it.
  if (reused_table_.schema != schema || reused_table_.rows < rows ||
      reused_table_.owner.use_count() != 1) {
    reused_table_ = {};
    reused_table_ = wire::Table::allocate(schema, rows + rows / 8);
  }
  wire::Table parsed = reused_table_.slice(0, rows);
  std::vector<bool> is_parsed(schema.size());
  for (size_t c = 0; c < schema.size(); ++c) {
    is_parsed[c] = !left_for_later.contains(schema[c].name);
    if (!is_parsed[c]) parsed.columns[c] = nullptr;
  }
  row_starts_.resize(rows + 1);
  row_starts_[rows] = bytes_->data() + marks_.back().offset;
  const size_t spans = marks_.size() - 1;
  std::vector<std::optional<BadRow>> bad(spans);
  // A thread that must share its core with a stager takes fewer spans.
  std::atomic<size_t> next = 0;
  posix::in_parallel(std::min(options().threads, spans), [&](size_t /*thread*/) {
    for (size_t s = next++; s < spans; s = next++) {
      const TextMark& from = marks_[s];
      bad[s] = parse_rows(bytes_->view().substr(from.offset, marks_[s + 1].offset - from.offset),
                          parsed, from.row, row_starts_.data());
      if (bad[s]) bad[s]->line += from.line + 1;
    }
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
    options().warn(where(line_) +
                   "the last line is unterminated, so its last value may have been cut short");
  }
  return LazyRows(reused_table_.slice(0, rows), is_parsed, row_starts_.data());
}

std::string TextFrames::where(uint64_t line) const {
  return fmt::format("{}, line {}: ", bytes_->name(), line);
}

}  // namespace jitstager::files
