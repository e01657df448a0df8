// The headers of the text dumps that LAMMPS and SPARTA write, which are made of ITEM: lines.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/text_frames.hpp"
#include "formats/files/dump/text_rows.hpp"

namespace jitstager::files {
namespace {

/// Translates SPARTA's boundary flags. Its faces are periodic, outflow, reflecting, axisymmetric or
/// a surface, and all but the first become fixed. Its `s` is also LAMMPS's shrink-wrapped face, so
/// the flags count as SPARTA's only if one of the other letters appears.
std::string in_lammps_flags(std::string flags) {
  if (flags.find_first_of("ora") == std::string::npos) return flags;
  std::ranges::replace_if(
      flags, [](char c) { return c == 'o' || c == 'r' || c == 'a' || c == 's'; }, 'f');
  return flags;
}

class TextDump : public TextFrames {
 public:
  using TextFrames::TextFrames;

 private:
  InputStep read_frame() override {
    InputStep step;
    const Words names = read_header(step);
    const uint64_t names_line = line_number();
    step.schema = lammps_schema(names, take_rows(step, {'-', '9'}), names_line);
    load_taken_rows(step);
    return step;
  }

  bool starts_frame(std::string_view line) const override { return line.starts_with("ITEM:"); }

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
      const char* hint = frames_read() > 0
                             ? "; has the last frame more rows than its header says?"
                             : "; this is no LAMMPS dump and no XYZ file, or a dump written with "
                               "`header no`, whose frames cannot be told apart";
      fail("an ITEM: line expected, found " + excerpt(line) + (timestep() ? "" : hint));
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
        if (!timestep()) fail("the frame has no ITEM: TIMESTEP");
        if (is_unterminated() && step.rows > 0) throw CutShort{};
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
        if (timestep()) fail(fmt::format("timestep {} has a header but no rows", *timestep()));
        note_timestep(step, take_integer("the timestep"));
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
    const std::string flags = words.empty() ? "pp pp pp" : fmt::format("{}", fmt::join(words, " "));
    const std::string boundary = in_lammps_flags(flags);
    if (!wire::is_boundary(boundary)) fail(excerpt(flags) + " are not three boundary flags");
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

  std::string units_;
};

}  // namespace

std::unique_ptr<StepSource> open_text_dump(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<TextDump>(std::move(bytes));
}

}  // namespace jitstager::files
