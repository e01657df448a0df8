// Reads LAMMPS's `dump yaml`, in which each frame is a document. Documents are split at their
// marker lines before parsing, so a frame is returned as soon as it is complete, and a truncated
// file loses only its last frame.
#include <fmt/format.h>

#include <algorithm>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/text_frames.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/files/dump/yaml_document.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

/// LAMMPS of July 2025 writes nothing between the commas for this column, which is not YAML.
const char* hint_for(const YamlDocument& document) {
  const YamlNode* names = document.header.find("keywords");
  return names != nullptr && std::ranges::count(names->items, "typelabel", &YamlNode::text) > 0
             ? "; LAMMPS may have left typelabel empty, so dump type or element in its place"
             : "";
}

class YamlDump : public TextFrames {
 public:
  using TextFrames::TextFrames;

 private:
  InputStep read_frame() override {
    document_.reset();
    const YamlDocument& document = document_.emplace(take_document());
    InputStep step;
    if (const YamlNode* node = document.header.find("timestep")) {
      if (const auto number = parse_integer(node->text)) note_timestep(step, *number);
    }
    if (const auto& mistake = document.mistake) {
      if (first_line_ + mistake->line >= line_number()) throw_if_truncated();
      throw_at(mistake->line, mistake->cause + hint_for(document));
    }
    const YamlNode& keywords = required("keywords");
    required("data");
    note_timestep(step, integer_in(required("timestep")));
    step.rows = document.row_lines.size();
    if (const int64_t count = integer_in(required("natoms"));
        std::cmp_not_equal(count, step.rows)) {
      if (std::cmp_greater(count, step.rows)) throw_if_truncated();
      throw_at(required("natoms").line,
               fmt::format("timestep {} has {} rows, but its header says {}", step.info.timestep,
                           step.rows, count));
    }
    if (const YamlNode* time = document.header.find("time")) step.info.time = number_in(*time);
    if (const YamlNode* units = document.header.find("units")) units_ = units->text;
    step.info.units = units_;
    if (const YamlNode* box = document.header.find("box")) step.info.box = read_box(*box);
    if (const YamlNode* thermo = document.header.find("thermo")) read_thermo(*thermo, step.info);

    Words names;
    for (const YamlNode& name : keywords.items) names.push_back(name.text);
    const std::string_view rows = document.rows;
    step.schema = lammps_schema(names, words_of(rows.substr(0, rows.find('\n'))),
                                first_line_ + keywords.line);
    step.load = [this, schema = step.schema] { return std::optional(parse(schema)); };
    return step;
  }

  bool starts_frame(std::string_view line) const override { return line.starts_with("---"); }

  /// The lines up to the `...` that ends a document, the `---` of the next, or the file's end.
  std::string take_document() {
    first_line_ = line_number() + 1;
    reaches_end_ = false;
    std::string text;
    bool has_begun = false;
    while (const std::optional<std::string_view> line = peek_line(true)) {
      if (has_begun && starts_frame(*line)) return text;
      take_line(true);
      if (line->starts_with(is_unterminated() ? "." : "...")) return text;
      // A comment may be in any encoding, and YAML allows no tab in a blank line.
      if (has_words(*line)) text += *line;
      text += '\n';
      has_begun |= has_words(*line) && !line->starts_with('%');
    }
    reaches_end_ = true;
    return text;
  }

  /// Call this when a document is incomplete. It throws CutShort if the file ends there, since the
  /// file is then only truncated.
  void throw_if_truncated() const {
    if (reaches_end_ && (frames_read() > 0 || timestep())) throw CutShort{};
  }

  [[noreturn]] void throw_at(uint64_t line, const std::string& cause) const {
    throw Error(where(first_line_ + line) + cause);
  }

  const YamlNode& required(const char* key) const {
    if (const YamlNode* node = document_->header.find(key)) return *node;
    throw_if_truncated();
    throw_at(0,
             fmt::format("the YAML document has no '{}', so it is no frame of LAMMPS's `dump yaml`",
                         key));
  }

  int64_t integer_in(const YamlNode& node) const {
    if (const auto number = parse_integer(node.text)) return *number;
    throw_at(node.line,
             fmt::format("an integer expected for {}, found {}", node.key, excerpt(node.text)));
  }

  double number_in(const YamlNode& node) const {
    if (const auto number = parse_real(node.text)) return *number;
    throw_at(node.line, "a number expected, found " + excerpt(node.text));
  }

  /// Three pairs of bounds, as in a text dump, and for a tilted cell a fourth row of xy, xz and yz.
  wire::Box read_box(const YamlNode& box) const {
    std::array<wire::Vector3, 4> rows{};
    for (size_t r = 0; r < std::max<size_t>(box.items.size(), 3); ++r) {
      if (r > 3 || r >= box.items.size() || box.items[r].items.size() != (r < 3 ? 2 : 3))
        throw_at(box.line,
                 "the box must be three pairs of bounds, and may have three tilts after them");
      for (size_t i = 0; i < box.items[r].items.size(); ++i)
        rows[r][i] = number_in(box.items[r].items[i]);
    }
    std::string boundary;
    const YamlNode& flags = required("boundary");
    for (const YamlNode& flag : flags.items)
      boundary += (boundary.size() % 3 == 2 ? " " : "") + flag.text;
    if (!wire::is_boundary(boundary))
      throw_at(flags.line, excerpt(boundary) + " are not six boundary flags");
    return box_from_bounds({rows[0][0], rows[1][0], rows[2][0]},
                           {rows[0][1], rows[1][1], rows[2][1]},
                           box.items.size() == 4 ? std::optional(rows[3]) : std::nullopt, boundary);
  }

  /// `dump_modify thermo yes` writes a list of two mappings, the names and then the values.
  void read_thermo(const YamlNode& thermo, wire::StepInfo& info) const {
    if (thermo.items.empty()) return;
    const YamlNode* names = thermo.items.front().find("keywords");
    const YamlNode* values = thermo.items.back().find("data");
    if (names == nullptr || values == nullptr || names->items.size() != values->items.size())
      throw_at(thermo.line, "thermo must have keywords, and as many data");
    try {
      for (size_t i = 0; i < names->items.size(); ++i)
        add_attribute(info, names->items[i].text, values->items[i].text);
    } catch (const Error& error) {
      throw_at(thermo.line, error.what());
    }
  }

  wire::Table parse(const wire::Schema& schema) const {
    wire::Table table = wire::Table::allocate(schema, document_->row_lines.size());
    if (const std::optional<BadRow> bad = parse_rows(document_->rows, table, 0))
      throw_at(document_->row_lines[bad->line], bad->cause);
    return table;
  }

  std::optional<YamlDocument> document_;
  uint64_t first_line_ = 0;   ///< The line of the file at which the document starts.
  bool reaches_end_ = false;  ///< The document has no end marker, and runs to the file's end.
  std::string units_;
};

}  // namespace

bool starts_yaml_dump(std::string_view line) {
  // A document needs no `---`, and a program that rewrites one may sort its keys.
  return std::ranges::any_of(std::array{"---", "%YAML", "creator:", "boundary:", "timestep:"},
                             [line](const char* start) { return line.starts_with(start); });
}

std::unique_ptr<StepSource> open_yaml_dump(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<YamlDump>(std::move(bytes));
}

}  // namespace jitstager::files
