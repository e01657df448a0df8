// Chooses how a LAMMPS is tapped, and says what each of its ranks is to start.
#pragma once

#include "apps/cli/options.hpp"
#include "apps/tools/lammps/binary.hpp"
#include "apps/tools/lammps/rank.hpp"
#include "apps/tools/lammps/script_dumps.hpp"

namespace jitstager::apps {

/// LAMMPS's own arguments, as far as they matter to us.
struct LammpsArguments {
  /// Throws UsageError for a script that cannot be read.
  explicit LammpsArguments(std::vector<std::string> given);

  /// The same words, with another path after `-in`.
  std::vector<std::string> with_script(const std::string& path) const;

  std::vector<std::string> words;
  std::optional<size_t> script_word;
  std::optional<Script> script;  ///< Empty if it comes on standard input or through a pipe.
  std::vector<uint32_t> partitions;
  bool reorders_ranks = false;
};

/// What the options ask to be tapped. The constructor throws UsageError if they make no sense.
struct LammpsTap {
  LammpsTap(const LammpsOptions& options, const LammpsArguments& arguments);

  std::optional<ScriptDump> dump;    ///< That of --replace-dump.
  std::vector<std::string> columns;  ///< Empty if only the script's own fixes tap it.
  std::vector<std::string> elements;
};

bool defines_tap(const Script& script);

struct Route {
  StartLammps start;
  std::vector<std::string> attributes;  ///< Those that each step will have.
  std::string announcement;             ///< One line for the user; empty for the linked LAMMPS.
};

/// `binary` is null for the LAMMPS that this build links. Throws UsageError if no route can follow
/// the script.
Route choose_route(const Options& options, const LammpsArguments& arguments, const LammpsTap& tap,
                   const LammpsBinary* binary);

}  // namespace jitstager::apps
