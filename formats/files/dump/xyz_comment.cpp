#include "formats/files/dump/xyz_comment.hpp"

#include <algorithm>

namespace jitstager::files {
namespace {

void skip_blanks(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r"), rest.size()));
}

char take_character(std::string_view& rest) {
  const char first = rest.front();
  rest.remove_prefix(1);
  return first;
}

std::string take_quoted(std::string_view& rest) {
  const char quote = take_character(rest);
  std::string text;
  while (!rest.empty()) {
    const char c = take_character(rest);
    if (c == quote) break;
    text += c == '\\' && !rest.empty() ? take_character(rest) : c;
  }
  return text;
}

/// A matrix is a list of lists, and is given row after row.
std::string take_list(std::string_view& rest) {
  std::string text;
  int depth = 0;
  do {
    const char c = take_character(rest);
    if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ']' || c == '}') {
      --depth;
    } else {
      text += c;
    }
  } while (depth > 0 && !rest.empty());
  return text;
}

std::string take_bare(std::string_view& rest, std::string_view ends) {
  const std::string_view word = rest.substr(0, rest.find_first_of(ends));
  rest.remove_prefix(word.size());
  // CP2K puts a comma after each pair.
  return std::string(word.ends_with(',') ? word.substr(0, word.size() - 1) : word);
}

std::string take_value(std::string_view& rest) {
  if (rest.starts_with('"') || rest.starts_with('\'')) return take_quoted(rest);
  if (rest.starts_with('[') || rest.starts_with('{')) return take_list(rest);
  return take_bare(rest, " \t\r");
}

}  // namespace

std::map<std::string, std::string> parse_xyz_comment(std::string_view line) {
  std::map<std::string, std::string> pairs;
  for (skip_blanks(line); !line.empty(); skip_blanks(line)) {
    std::string key = line.starts_with('"') ? take_quoted(line) : take_bare(line, " \t\r=");
    skip_blanks(line);
    // LAMMPS's plain `dump xyz` writes these two with a colon.
    if (key == "Timestep:" || key == "Time:") {
      key.pop_back();
    } else if (line.starts_with('=')) {
      line.remove_prefix(1);
    } else {
      continue;
    }
    skip_blanks(line);
    const std::string value = take_value(line);
    if (!key.empty()) pairs[key] = value;
  }
  return pairs;
}

}  // namespace jitstager::files
