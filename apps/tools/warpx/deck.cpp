#include "apps/tools/warpx/deck.hpp"

#include <cstdlib>
#include <iterator>
#include <sstream>

#include "apps/cli/values.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr size_t max_deck_size = 64 << 20;
constexpr int max_include_depth = 32;

/// The text's definitions, without comments and quotes. A quoted value, or one whose line ends in a
/// backslash, goes on in the next line.
std::vector<std::string> definitions_in(const std::string& text) {
  std::vector<std::string> lines(1);
  bool is_quoted = false;
  bool is_comment = false;
  for (const char c : text) {
    std::string& line = lines.back();
    if (c == '\n' && !is_quoted) {
      is_comment = false;
      line = trimmed(line);
      if (line.ends_with('\\')) {
        line.back() = ' ';
      } else {
        lines.emplace_back();
      }
    } else if (is_comment || (c == '#' && !is_quoted)) {
      is_comment = true;
    } else if (c == '"') {
      is_quoted = !is_quoted;
    } else {
      line += c == '\n' ? ' ' : c;
    }
  }
  return lines;
}

}  // namespace

Deck::Deck(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments[0].find('=') != std::string::npos)
    throw UsageError("give WarpX's deck after --, as in: -- inputs max_step=100");
  read_file(arguments[0], 0);
  std::string rest;
  for (size_t a = 1; a < arguments.size(); ++a) {
    const bool starts_key =
        (arguments[a].find('=') != std::string::npos && arguments[a][0] != '=') ||
        (a + 1 < arguments.size() && arguments[a + 1].starts_with('='));
    rest.append(starts_key ? "\n" : " ").append(arguments[a]);
  }
  read_text(rest, 0);
}

void Deck::read_file(const std::string& path, int depth) {
  if (depth > max_include_depth) throw UsageError(path + " includes itself");
  const char* prefix = depth > 0 ? std::getenv("AMREX_INPUTS_FILE_PREFIX") : nullptr;
  read_text(read_text_file(prefix != nullptr ? std::filesystem::path(prefix) / path
                                             : std::filesystem::path(path),
                           max_deck_size),
            depth);
}

void Deck::read_text(const std::string& text, int depth) {
  std::string section;
  for (const std::string& line : definitions_in(text)) {
    if (line.starts_with('[') && line.ends_with(']'))
      section = line.substr(1, line.size() - 2) + ".";
    const size_t equals = line.find('=');
    if (equals == std::string::npos) continue;
    const std::string key = trimmed(line.substr(0, equals));
    const std::string value = trimmed(line.substr(equals + 1));
    if (key == "FILE") {
      read_file(value, depth + 1);
    } else {
      values_[section + key] = value;
    }
  }
}

bool Deck::has_key_starting(const std::string& prefix) const {
  const auto next = values_.lower_bound(prefix);
  return next != values_.end() && next->first.starts_with(prefix);
}

std::string Deck::text(const std::string& key, const std::string& otherwise) const {
  return has(key) ? values_.at(key) : otherwise;
}

std::vector<std::string> Deck::words(const std::string& key) const {
  std::string list = text(key);
  std::ranges::replace_if(list, [](char c) { return c == '[' || c == ',' || c == ']'; }, ' ');
  std::istringstream stream(list);
  return {std::istream_iterator<std::string>(stream), {}};
}

bool Deck::is_on(const std::string& key, bool otherwise) const {
  const std::string value = text(key);
  return value.empty() ? otherwise : value != "0" && value[0] != 'f' && value[0] != 'F';
}

}  // namespace jitstager::apps
