#include "apps/tools/lammps/script.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace jitstager::apps {
namespace {

constexpr std::string_view blanks = " \t\r\n\f\v";
constexpr std::string_view triple_quote = R"(""")";
/// Each file of a rewritten script takes a descriptor.
constexpr size_t max_script_files = 200;

std::string_view opening_quote(std::string_view word) {
  if (word.starts_with(triple_quote)) return triple_quote;
  return word.starts_with('"') || word.starts_with('\'') ? word.substr(0, 1) : "";
}

size_t end_of_word(std::string_view line) {
  if (const std::string_view quote = opening_quote(line); !quote.empty()) {
    const size_t closing = line.find(quote, quote.size());
    return closing == std::string_view::npos ? line.size() : closing + quote.size();
  }
  int depth = 0;  // The formula in $(...) may have blanks.
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '(' && (depth > 0 || (at > 0 && line[at - 1] == '$'))) ++depth;
    if (line[at] == ')' && depth > 0) --depth;
    if (line[at] == '#' || (depth == 0 && blanks.find(line[at]) != std::string_view::npos))
      return at;
  }
  return line.size();
}

std::vector<std::string> joined_lines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string> lines(1);
  bool is_in_quotes = false;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    for (size_t at = 0; (at = line.find(triple_quote, at)) != std::string_view::npos; at += 3)
      is_in_quotes = !is_in_quotes;
    const size_t last = line.find_last_not_of(blanks);
    if (last != std::string_view::npos && line[last] == '&') {
      lines.back() += line.substr(0, last);
    } else if (is_in_quotes) {
      lines.back().append(line).append("\n");
    } else {
      lines.back() += line;
      lines.emplace_back();
    }
  }
  return lines;
}

/// The positions of the words that are commands themselves.
std::vector<size_t> inner_commands(const ScriptCommand& command) {
  std::vector<size_t> places;
  if (command[0] == "if") {
    for (size_t w = 3; w < command.size(); ++w) {
      const std::string word = unquoted(command[w]);
      if (word != "elif" && word != "else" && unquoted(command[w - 1]) != "elif")
        places.push_back(w);
    }
  } else if (command[0] == "run") {
    const size_t every = std::ranges::find(command, "every") - command.begin();
    for (size_t w = every + 2; w < command.size(); ++w) places.push_back(w);
  }
  return places;
}

bool is_for_some_partitions(const ScriptCommand& command) {
  return command[0] == "partition" && command.size() > 3;
}

bool names_a_file(const ScriptCommand& command) {
  return command.size() > 1 &&
         (command[0] == "include" || (command[0] == "jump" && unquoted(command[1]) != "SELF"));
}

using Lines = std::vector<std::string>;

std::optional<Lines> rewrite_nested(ScriptCommand command, const Script::Rewriter& rewriter) {
  if (command.empty()) return std::nullopt;
  if (is_for_some_partitions(command)) {
    std::optional<Lines> lines = rewrite_nested({command.begin() + 3, command.end()}, rewriter);
    if (!lines) return std::nullopt;
    for (std::string& line : *lines)
      line = fmt::format("partition {} {} {}", command[1], command[2], line);
    return lines;
  }
  bool is_changed = false;
  for (const size_t place : inner_commands(command)) {
    const auto lines = rewrite_nested(split_command(unquoted(command[place])), rewriter);
    if (!lines) continue;
    std::string quote(opening_quote(command[place]));
    if (quote.empty()) quote = "\"";
    command[place] =
        fmt::format("{0}{1}{0}", quote, fmt::join(*lines, fmt::format("{0} {0}", quote)));
    is_changed = true;
  }
  std::optional<Lines> lines = rewriter(command);
  if (lines || !is_changed) return lines;
  return Lines{fmt::to_string(fmt::join(command, " "))};
}

}  // namespace

std::string unquoted(const std::string& word) {
  const size_t quote = opening_quote(word).size();
  return word.size() < 2 * quote ? word : word.substr(quote, word.size() - 2 * quote);
}

ScriptCommand split_command(std::string_view line) {
  ScriptCommand words;
  while (true) {
    line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
    const size_t end = end_of_word(line);
    if (end == 0) return words;
    words.emplace_back(line.substr(0, end));
    line.remove_prefix(end);
  }
}

Script::Script(const Path& path, std::map<std::string, std::string> variables)
    : given_(std::move(variables)) {
  read(path);
}

void Script::read(const Path& path) {
  const Lines lines = joined_lines(posix::read_file(path));
  files_.push_back({path, lines});
  for (const std::string& line : lines) take(split_command(line));
}

void Script::take(const ScriptCommand& command) {
  if (command.empty()) return;
  if (is_for_some_partitions(command)) return take({command.begin() + 3, command.end()});
  commands_.push_back(command);
  for (const size_t place : inner_commands(command)) take(split_command(unquoted(command[place])));
  if (command[0] == "variable" && command.size() > 2) {
    const bool is_plain = command.size() == 4 && command[3].find('$') == std::string::npos &&
                          (command[2] == "index" || command[2] == "string");
    const auto [entry, is_new] = variables_.try_emplace(command[1]);
    entry->second = is_new && is_plain ? std::optional(unquoted(command[3])) : std::nullopt;
  }
  if (names_a_file(command)) follow(command);
  if (command[0].find('$') != std::string::npos)
    unfollowed_ = fmt::format("the command '{}' comes from a variable", command[0]);
  if (command[0] == "python" && std::ranges::count(command, "SELF") > 0)
    unfollowed_ = "a Python function may give commands of its own";
}

void Script::follow(const ScriptCommand& command) {
  std::string name = unquoted(command[1]);
  const auto substitute = [&name](const std::string& variable, const std::string& value) {
    for (const std::string& form : {"${" + variable + "}", "$" + variable}) {
      const size_t at = name.find(form);
      if (at != std::string::npos && (form[1] == '{' || variable.size() == 1))
        name.replace(at, form.size(), value);
    }
  };
  for (const auto& [variable, value] : given_) substitute(variable, value);
  for (const auto& [variable, value] : variables_) {
    if (value) substitute(variable, *value);
  }
  const auto known = std::ranges::find_if(files_, [&name](const File& file) {
    std::error_code absent;
    return std::filesystem::equivalent(file.path, name, absent);
  });
  const size_t index = known - files_.begin();
  if (!std::filesystem::is_regular_file(name) || index >= max_script_files) {
    unfollowed_ = fmt::format("the file of '{} {}' is not known before the script runs", command[0],
                              command[1]);
  } else if (file_named_.try_emplace(command[1], index).first->second != index) {
    unfollowed_ = fmt::format("{} names several files", command[1]);
  } else if (index == files_.size()) {
    read(name);
  }
}

std::vector<std::string> Script::rewritten(
    const Rewriter& rewriter, const std::function<std::string(size_t)>& path_of) const {
  const Rewriter with_new_paths = [&](ScriptCommand command) -> std::optional<Lines> {
    if (!names_a_file(command) || !file_named_.contains(command[1])) return rewriter(command);
    command[1] = path_of(file_named_.at(command[1]));
    return Lines{fmt::to_string(fmt::join(command, " "))};
  };
  std::vector<std::string> texts;
  for (const File& file : files_) {
    std::string& text = texts.emplace_back();
    for (const std::string& line : file.lines) {
      const Lines lines = rewrite_nested(split_command(line), with_new_paths).value_or(Lines{line});
      for (const std::string& one : lines) text.append(one).append("\n");
    }
  }
  return texts;
}

}  // namespace jitstager::apps
