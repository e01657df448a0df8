#include "formats/files/dump/yaml_document.hpp"

#include <yaml.h>

#include <algorithm>
#include <new>

#include "formats/files/dump/text_rows.hpp"

namespace jitstager::files {
namespace {

/// A dump's deepest values, those of `thermo`, lie at level 4.
constexpr int max_depth = 16;

/// YAML has its own spellings of the numbers that are not finite.
std::string_view in_c_spelling(std::string_view value) {
  if (value == ".nan") return "nan";
  if (value == ".inf") return "inf";
  return value == "-.inf" ? "-inf" : value;
}

/// Owns libyaml's parser and its current event. Its functions throw YamlError.
class Parser {
 public:
  Parser(std::string_view text, YamlDocument& document) : text_(text), document_(document) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  void read() {
    do {
      advance();
    } while (event_.type == YAML_STREAM_START_EVENT || event_.type == YAML_DOCUMENT_START_EVENT);
    if (event_.type != YAML_MAPPING_START_EVENT) fail("a frame's keys expected, such as timestep");
    read_node(document_.header, 0);
    advance();
    if (advance() != YAML_STREAM_END_EVENT) fail("a line of --- expected before the next frame");
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw YamlError{event_.start_mark.line, cause};
  }

  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    // For a mistake in the encoding, libyaml gives only the byte.
    const uint64_t line = parser_.error == YAML_READER_ERROR
                              ? std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')
                              : parser_.problem_mark.line;
    throw YamlError{line, std::string("this is not valid YAML: ") + parser_.problem};
  }

  std::string_view scalar() const {
    if (event_.type != YAML_SCALAR_EVENT) fail("a single value expected");
    return in_c_spelling(
        {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length});
  }

  void read_node(YamlNode& node, int depth) {
    node.line = event_.start_mark.line;
    if (depth > max_depth) fail("the values are nested more deeply than in any dump");
    if (depth == 1 && node.key == "data") return read_rows();
    if (event_.type == YAML_SEQUENCE_START_EVENT) {
      while (advance() != YAML_SEQUENCE_END_EVENT) read_node(node.items.emplace_back(), depth + 1);
    } else if (event_.type == YAML_MAPPING_START_EVENT) {
      while (advance() != YAML_MAPPING_END_EVENT) {
        YamlNode& item = node.items.emplace_back();
        item.key = scalar();
        advance();
        read_node(item, depth + 1);
      }
    } else {
      node.text = scalar();
    }
  }

  void read_rows() {
    // LAMMPS writes nothing after `data:` in a frame without atoms.
    if (event_.type == YAML_SCALAR_EVENT && (scalar().empty() || scalar() == "null")) return;
    if (event_.type != YAML_SEQUENCE_START_EVENT) fail("a list of rows expected for data");
    while (advance() != YAML_SEQUENCE_END_EVENT) {
      if (event_.type != YAML_SEQUENCE_START_EVENT) fail("a list of values expected for a row");
      document_.row_lines.push_back(event_.start_mark.line);
      if (advance() == YAML_SEQUENCE_END_EVENT) fail("the row is empty");
      do {
        const std::string_view value = scalar();
        if (!has_words(value) || value.find_first_of(" \t\r\n,") != std::string_view::npos)
          fail("a number or a single word expected, found " + excerpt(value));
        document_.rows.append(value) += ' ';
      } while (advance() != YAML_SEQUENCE_END_EVENT);
      document_.rows.back() = '\n';
    }
  }

  std::string_view text_;
  YamlDocument& document_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

}  // namespace

const YamlNode* YamlNode::find(std::string_view wanted) const {
  const auto found = std::ranges::find(items, wanted, &YamlNode::key);
  return found == items.end() ? nullptr : &*found;
}

YamlDocument::YamlDocument(std::string_view text) {
  try {
    Parser(text, *this).read();
  } catch (const YamlError& found) {
    mistake = found;
  }
}

}  // namespace jitstager::files
