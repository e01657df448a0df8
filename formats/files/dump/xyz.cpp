// XYZ and extended XYZ. A frame is a count, a comment line that may describe the cell and the
// columns, and a row for each atom.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/text_frames.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/files/dump/xyz_comment.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// The usual properties get LAMMPS's names, so that one snippet serves both formats.
std::vector<std::string> columns_of(const std::string& property, int64_t count) {
  static const std::map<std::string, std::vector<std::string>> usual = {
      {"species", {"element"}},           {"pos", {"x", "y", "z"}},
      {"vel", {"vx", "vy", "vz"}},        {"velo", {"vx", "vy", "vz"}},
      {"velocities", {"vx", "vy", "vz"}}, {"force", {"fx", "fy", "fz"}},
      {"forces", {"fx", "fy", "fz"}},     {"masses", {"mass"}}};
  if (const auto known = usual.find(lower_case(property));
      known != usual.end() && std::ssize(known->second) == count) {
    return known->second;
  }
  if (count == 1) return {property};
  std::vector<std::string> names;
  for (int64_t index = 1; index <= count; ++index)
    names.push_back(fmt::format("{}[{}]", property, index));
  return names;
}

std::optional<wire::Type> type_of(const std::string& letter, const std::string& column) {
  using enum wire::Type;
  if (letter == "R") return f64;
  if (letter == "I") return wire::lammps_type(column) == i32 ? i32 : i64;
  if (letter == "L") return u8;
  if (letter == "S") return text;
  return std::nullopt;
}

class XyzFile : public TextFrames {
 public:
  using TextFrames::TextFrames;

 private:
  InputStep read_frame() override {
    InputStep step;
    step.rows = take_count();
    pairs_ = parse_xyz_comment(take_line(true));
    if (is_unterminated() && step.rows > 0) throw CutShort{};
    read_clock(step);
    step.info.box = read_box();
    const std::optional<std::string> properties = take_value("properties");
    if (properties) step.schema = read_properties(*properties);
    try {
      for (const auto& [key, value] : pairs_) add_attribute(step.info, key, value);
    } catch (const Error& error) {
      fail(error.what());
    }
    const uint64_t comment_line = line_number();
    const Words first_row = take_rows(step, {'A', 'z'});
    if (!properties) step.schema = plain_schema(first_row.size(), comment_line);
    load_taken_rows(step);
    return step;
  }

  bool starts_frame(std::string_view line) const override {
    return line.size() < 24 && is_xyz_count(line);
  }

  uint64_t take_count() {
    const std::string_view line = take_line();
    if (!is_xyz_count(line)) {
      fail("the count of atoms expected, found " + excerpt(line) +
           "; has the last frame more rows than its count says?");
    }
    return *parse_integer(split_words(line)[0]);
  }

  /// Removes the pair that has this key, in any case of letters.
  std::optional<std::string> take_value(std::string_view key) {
    const auto pair = std::ranges::find_if(
        pairs_, [key](const auto& given) { return lower_case(given.first) == key; });
    if (pair == pairs_.end()) return std::nullopt;
    return pairs_.extract(pair).mapped();
  }

  /// A comment is free text, so one that says `time=noon` has no time and keeps that attribute.
  void read_clock(InputStep& step) {
    std::optional<int64_t> number;
    std::erase_if(pairs_, [&](const auto& pair) {
      const std::string key = lower_case(pair.first);
      if (key == "time" && !step.info.time)
        return (step.info.time = parse_real(pair.second)).has_value();
      if ((key == "timestep" || key == "step") && !number)
        return (number = parse_integer(pair.second)).has_value();
      return false;
    });
    note_timestep(step,
                  number.value_or(static_cast<int64_t>(options().first_frame + frames_read())));
  }

  template <size_t Count>
  std::array<double, Count> numbers_in(const std::string& text, const char* key) const {
    const Words words = words_of(text);
    std::array<double, Count> numbers{};
    for (size_t i = 0; i < Count; ++i) {
      const auto number = words.size() == Count ? parse_real(words[i]) : std::nullopt;
      if (!number)
        fail(fmt::format("{} numbers expected for {}, found {}", Count, key, excerpt(text)));
      numbers[i] = *number;
    }
    return numbers;
  }

  std::string boundary_of(const std::string& pbc) const {
    Words flags = words_of(pbc);
    if (flags.size() == 1) flags.resize(3, Words::value_type(flags[0]));
    for (std::string& flag : flags) {
      const std::optional<bool> is_periodic =
          flags.size() == 3 ? parse_logical(flag) : std::nullopt;
      flag = !is_periodic ? "" : *is_periodic ? "pp" : "ff";
    }
    std::string boundary = fmt::to_string(fmt::join(flags, " "));
    if (!wire::is_boundary(boundary))
      fail("three of T and F expected for pbc, found " + excerpt(pbc));
    return boundary;
  }

  wire::Box read_box() {
    const std::optional<std::string> lattice = take_value("lattice");
    const std::string pbc = take_value("pbc").value_or("T");
    if (!lattice) return {};
    const auto origin = numbers_in<3>(take_value("origin").value_or("0 0 0"), "Origin");
    const auto cell =
        std::bit_cast<std::array<wire::Vector3, 3>>(numbers_in<9>(*lattice, "Lattice"));
    if (cell == decltype(cell){}) return {};
    wire::Box general = wire::Box::general(origin, cell, boundary_of(pbc));
    const auto& [a, b, c] = cell;
    if (a[1] != 0 || a[2] != 0 || b[2] != 0 || !(a[0] > 0 && b[1] > 0 && c[2] > 0)) return general;
    const wire::Vector3 tilt{b[0], c[0], c[1]};
    return wire::Box::bounded(origin, general.hi,
                              tilt == wire::Vector3{} ? std::nullopt : std::optional(tilt),
                              general.boundary);
  }

  wire::Schema read_properties(const std::string& text) const {
    const Words parts = split(text, ':');
    const std::string mistake =
        "Properties must list NAME:TYPE:COUNT, with the types S, R, I and L, but is " +
        excerpt(text);
    if (parts.size() % 3 != 0) fail(mistake);
    Words names;
    std::vector<wire::Type> types;
    for (size_t p = 0; p < parts.size(); p += 3) {
      const int64_t count = parse_integer(parts[p + 2]).value_or(0);
      if (count < 1 || !type_of(parts[p + 1], "")) fail(mistake);
      if (count + names.size() > wire::max_columns)
        fail(fmt::format("Properties has more than the limit of {} columns", wire::max_columns));
      for (const std::string& name : columns_of(parts[p], count)) {
        names.push_back(name);
        types.push_back(*type_of(parts[p + 1], name));
      }
    }
    wire::Schema schema;
    try {
      schema = dump_schema(names, names.size(), options());
    } catch (const Error& error) {
      fail(error.what());
    }
    for (size_t c = 0; c < schema.size(); ++c) {
      if (!find_column(options().columns, names[c])) schema[c].type = types[c];
    }
    return schema;
  }

  /// Without Properties, only --columns can name what follows an element and its position.
  wire::Schema plain_schema(size_t values, uint64_t comment_line) const {
    const wire::Schema& given = options().columns;
    if (given.size() >= 4 && (values == given.size() || values == 0)) return given;
    if (values > 4) {
      fail_at(comment_line,
              fmt::format(
                  "the comment has no Properties to name the {} columns; name them with --columns, "
                  "as in --columns element,x,y,z,q",
                  values));
    }
    return dump_schema({"element", "x", "y", "z"}, 4, options());
  }

  std::map<std::string, std::string> pairs_;  ///< The comment's pairs that are not yet used.
};

}  // namespace

bool is_xyz_count(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  return words.size() == 1 && parse_integer(words[0]).value_or(-1) >= 0;
}

std::unique_ptr<StepSource> open_xyz(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<XyzFile>(std::move(bytes));
}

}  // namespace jitstager::files
