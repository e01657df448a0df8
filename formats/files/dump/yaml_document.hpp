// One document of a YAML dump, as libyaml reads it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstager::files {

/// Lines count from 0 in the document's text.
struct YamlNode {
  uint64_t line = 0;
  std::string key;   ///< Set if the node is a value in a mapping.
  std::string text;  ///< Set if the node is a scalar.
  std::vector<YamlNode> items;

  /// Null if no item has that key.
  const YamlNode* find(std::string_view wanted) const;
};

struct YamlError {
  uint64_t line = 0;
  std::string cause;
};

struct YamlDocument {
  /// Stops at the first mistake, and keeps what came before it.
  explicit YamlDocument(std::string_view text);

  /// The top mapping. Its `data` has no items, as a node for each value would take many times the
  /// memory of the text. Those values are in `rows`.
  YamlNode header;
  std::string rows;  ///< A line of words for each row, as in a text dump.
  std::vector<uint64_t> row_lines;
  std::optional<YamlError> mistake;
};

}  // namespace jitstager::files
