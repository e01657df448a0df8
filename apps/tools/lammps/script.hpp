// A LAMMPS input script and the files that it includes or jumps to, read without running them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/posix/file.hpp"

namespace jitstager::apps {

/// One command. Its words are as they were typed, with their quotes and their `$` variables.
using ScriptCommand = std::vector<std::string>;

std::string unquoted(const std::string& word);
/// Splits a line as LAMMPS does, and drops its comment.
ScriptCommand split_command(std::string_view line);

class Script {
 public:
  /// `variables` are those of LAMMPS's `-var`, which may be part of an included file's name.
  Script(const Path& path, std::map<std::string, std::string> variables);

  /// All commands in the order of the text, also those inside `if`, `partition` and `run every`.
  const std::vector<ScriptCommand>& commands() const { return commands_; }
  /// Why commands() may lack some that LAMMPS will run. It is empty if it has them all.
  const std::string& unfollowed() const { return unfollowed_; }

  /// Returns the lines that take a command's place, or nothing to leave it as it is. A line may
  /// have quotes only where the command had them.
  using Rewriter = std::function<std::optional<std::vector<std::string>>(const ScriptCommand&)>;
  /// Returns the new text of each file, the main one first. `path_of(i)` is where LAMMPS will find
  /// the file with index i.
  std::vector<std::string> rewritten(const Rewriter& rewriter,
                                     const std::function<std::string(size_t)>& path_of) const;
  size_t file_count() const { return files_.size(); }

 private:
  struct File {
    Path path;
    std::vector<std::string> lines;  ///< Lines that `&` or triple quotes join count as one.
  };

  void read(const Path& path);
  void take(const ScriptCommand& command);
  void follow(const ScriptCommand& command);

  std::vector<File> files_;
  std::vector<ScriptCommand> commands_;
  std::string unfollowed_;
  std::map<std::string, std::string> given_;
  /// The variables that the script sets. One that may have several values has none here.
  std::map<std::string, std::optional<std::string>> variables_;
  std::map<std::string, size_t> file_named_;  ///< By the word that names it in the script.
};

}  // namespace jitstager::apps
