#include "apps/cli/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>

#include "apps/cli/builtin.hpp"
#include "apps/cli/values.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

bool is_snippet_key(const std::string& key) { return key == "f" || key == "snippet"; }

std::string text_of(const toml::node& node, const std::string& place) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return fmt::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::to_string(real->get());
  if (const auto* flag = node.as_boolean()) return fmt::to_string(flag->get());
  throw UsageError(place + ": the value must be a text, a number, true or false");
}

ConfigFile::Entry read_entry(const std::string& path, std::string_view key,
                             const toml::node& node) {
  ConfigFile::Entry entry{
      std::string(key), {}, fmt::format("{}, line {}", path, node.source().begin.line)};
  std::ranges::replace(entry.key, '_', '-');
  if (const toml::array* items = node.as_array()) {
    for (const toml::node& item : *items) entry.values.push_back(text_of(item, entry.place));
  } else if (const toml::table* members = node.as_table()) {
    for (const auto& [name, value] : *members) {
      if (value.is_table())
        throw UsageError(fmt::format("{}: there is no table [{}.{}]. Did you mean [stream.{}]?",
                                     entry.place, key, name.str(), name.str()));
      entry.values.push_back(fmt::format("{}={}", name.str(), text_of(value, entry.place)));
    }
  } else {
    entry.values = {text_of(node, entry.place)};
  }
  if (is_source_key(entry.key) && !node.is_string())
    throw UsageError(entry.place + ": the value must be a text");
  if (is_snippet_key(entry.key) && !is_builtin(entry.values[0]))
    entry.values[0] = Path(path).parent_path() / entry.values[0];
  for (std::string& value : entry.values) {
    const std::vector<std::string> sides = split(value, '=');
    if (entry.key == "cells" && sides.size() == 2 && sides[1] != "none")
      value = fmt::format("{}={}", sides[0], (Path(path).parent_path() / sides[1]).string());
  }
  if (entry.key != "schedule") return entry;
  for (std::string& layers : entry.values) {
    std::vector<std::string> words = split(layers, ',');
    for (std::string& word : words)
      word = word.ends_with(".c") ? (Path(path).parent_path() / word).string() : word;
    layers = fmt::to_string(fmt::join(words, ","));
  }
  return entry;
}

/// TOML refuses a repeated key, but does not know that two spellings are one option.
void add_entry(ConfigFile::Entry entry, std::vector<ConfigFile::Entry>& entries) {
  const auto long_form = [](const std::string& key) {
    return key == "e" ? "expression" : key == "f" ? "snippet" : key == "o" ? "output" : key;
  };
  for (const ConfigFile::Entry& other : entries) {
    if (long_form(other.key) != long_form(entry.key) || other.values == entry.values) continue;
    throw UsageError(fmt::format(
        "{}: the option '{}' is given twice, here and in another spelling at {}; keep one",
        entry.place, long_form(entry.key), other.place));
  }
  entries.push_back(std::move(entry));
}

/// TOML's integers end at 2^63 - 1, and WarpX's ids lie beyond. Options take their values as text,
/// so this puts quotes round the digits that end where the parser stopped, if there are any.
bool quote_integer(std::string& text, const toml::source_position& stop) {
  size_t end = 0;
  for (toml::source_position at{1, 1}; at < stop && end < text.size(); ++end) {
    // A column is a character, which may have several bytes.
    if ((text[end + 1] & 0xc0) != 0x80) ++at.column;
    if (text[end] == '\n') at = {at.line + 1, 1};
  }
  const size_t start = text.find_last_not_of("+0123456789_", end - 1) + 1;
  std::string digits = text.substr(start, end - start);
  std::erase(digits, '_');
  if (!to_number<uint64_t>(digits) || to_number<int64_t>(digits)) return false;
  text.replace(start, end - start, '"' + digits + '"');
  return true;
}

toml::table parse_toml(const std::string& path) {
  std::string text = read_text_file(path, 1 << 20) + '\n';
  while (true) {
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      const toml::source_position& stop = error.source().begin;
      if (!error.description().ends_with("in 64 bits") || !quote_integer(text, stop))
        throw UsageError(fmt::format("{}, line {}: {}", path, stop.line, error.description()));
    }
  }
}

std::vector<std::string> split_at_commas(const std::vector<std::string>& values) {
  return split(fmt::format("{}", fmt::join(values, ",")), ',');
}

OperatorOptions read_stream(const std::string& path, const toml::node& node) {
  if (!node.is_table()) {
    throw UsageError(fmt::format("{}, line {}: a stream's operator goes in a [stream.NAME] table",
                                 path, node.source().begin.line));
  }
  std::vector<ConfigFile::Entry> entries;
  for (const auto& [key, value] : *node.as_table())
    add_entry(read_entry(path, key.str(), value), entries);
  OperatorOptions op;
  for (const ConfigFile::Entry& entry : entries) {
    if (is_snippet_key(entry.key)) {
      op.snippet = entry.values[0];
    } else if (is_source_key(entry.key)) {
      op.expression = entry.values[0];
    } else if (entry.key == "set") {
      op.set = entry.values;
    } else if (entry.key == "cells") {
      op.cells = entry.values;
    } else if (entry.key == "region") {
      op.regions = entry.values;
    } else if (entry.key == "coarsen") {
      op.coarsen = entry.values;
    } else if (entry.key == "fields") {
      op.fields = split_at_commas(entry.values);
    } else if (entry.key == "tag") {
      op.tags = split_at_commas(entry.values);
    } else if (entry.key == "tag-cells") {
      op.cell_tags = split_at_commas(entry.values);
    } else if (std::ranges::count(wire::selection_options, entry.key) > 0) {
      op.selection[entry.key] = entry.values.at(0);
    } else if (std::ranges::count(stager::transform_options, entry.key) > 0) {
      op.transforms[entry.key] = entry.values;
    } else {
      std::vector<std::string> known{"e",   "expression", "f",      "snippet",   "set",    "fields",
                                     "tag", "cells",      "region", "tag-cells", "coarsen"};
      known.insert(known.end(), wire::selection_options.begin(), wire::selection_options.end());
      known.insert(known.end(), stager::transform_options.begin(), stager::transform_options.end());
      throw UsageError(fmt::format("{}: a stream has no key '{}'. {}", entry.place, entry.key,
                                   wire::suggest(entry.key, known)));
    }
  }
  return op;
}

}  // namespace

bool is_source_key(const std::string& key) {
  return is_snippet_key(key) || key == "e" || key == "expression";
}

ConfigFile read_config_file(const std::string& path) {
  const toml::table table = parse_toml(path);
  ConfigFile config;
  for (const auto& [key, node] : table) {
    if (key == "stream" && node.is_table()) {
      for (const auto& [name, stream] : *node.as_table())
        config.streams[std::string(name.str())] = read_stream(path, stream);
    } else {
      add_entry(read_entry(path, key.str(), node), config.entries);
    }
  }
  return config;
}

}  // namespace jitstager::apps
