#include "apps/cli/config_file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

#include "apps/cli/builtin.hpp"
#include "apps/cli/values.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"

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
  for (std::string& layers : entry.values) {
    if (entry.key != "schedule") break;
    std::vector<std::string> words = split(layers, ',');
    for (std::string& word : words)
      word = word.ends_with(".c") ? (Path(path).parent_path() / word).string() : word;
    layers = fmt::to_string(fmt::join(words, ","));
  }
  return entry;
}

OperatorOptions read_stream(const std::string& path, const toml::node& node) {
  if (!node.is_table()) {
    throw UsageError(fmt::format("{}, line {}: a stream's operator goes in a [stream.NAME] table",
                                 path, node.source().begin.line));
  }
  OperatorOptions op;
  for (const auto& [key, value] : *node.as_table()) {
    const ConfigFile::Entry entry = read_entry(path, key.str(), value);
    if (is_source_key(entry.key)) {
      (is_snippet_key(entry.key) ? op.snippet : op.expression) = entry.values[0];
    } else if (entry.key == "set") {
      op.set = entry.values;
    } else if (entry.key == "cells" || entry.key == "region") {
      (entry.key == "cells" ? op.cells : op.regions) = entry.values;
    } else if (entry.key == "fields" || entry.key == "tag" || entry.key == "tag-cells") {
      (entry.key == "tag"      ? op.tags
       : entry.key == "fields" ? op.fields
                               : op.cell_tags) =
          split(fmt::format("{}", fmt::join(entry.values, ",")), ',');
    } else if (std::ranges::count(stager::transform_options, entry.key) > 0) {
      op.transforms[entry.key] = entry.values;
    } else {
      std::vector<std::string> known{"e",      "expression", "f",     "snippet", "set",
                                     "fields", "tag",        "cells", "region",  "tag-cells"};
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
  toml::table table;
  try {
    table = toml::parse(read_text_file(path, 1 << 20));
  } catch (const toml::parse_error& error) {
    throw UsageError(
        fmt::format("{}, line {}: {}", path, error.source().begin.line, error.description()));
  }
  ConfigFile config;
  for (const auto& [key, node] : table) {
    if (key == "stream" && node.is_table()) {
      for (const auto& [name, stream] : *node.as_table())
        config.streams[std::string(name.str())] = read_stream(path, stream);
    } else {
      config.entries.push_back(read_entry(path, key.str(), node));
    }
  }
  return config;
}

}  // namespace jitstager::apps
