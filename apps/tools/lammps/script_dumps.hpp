// What a script's `dump` and `dump_modify` commands say, for --replace-dump.
#pragma once

#include "apps/tools/lammps/script.hpp"

namespace jitstager::apps {

/// One line for each of the script's dumps, for a message.
std::string list_dumps(const Script& script);

/// Splits the settings of a `dump_modify` command, so that each starts with its keyword.
std::vector<ScriptCommand> dump_settings(const ScriptCommand& dump_modify);

/// Whether a setting changes which atoms or timesteps are written, and not only how they look.
bool chooses_output(const ScriptCommand& setting);

/// All commands of a script that name one dump.
class ScriptDump {
 public:
  /// Throws UsageError unless the script has such a dump, and it has a row for each atom.
  ScriptDump(const Script& script, std::string id);

  bool is_named_by(const ScriptCommand& command) const;
  /// The columns of one of its `dump` commands, as `dump custom` would name them.
  std::vector<std::string> columns_of(const ScriptCommand& dump) const;
  const std::vector<ScriptCommand>& definitions() const { return definitions_; }
  const std::vector<ScriptCommand>& settings() const { return settings_; }

 private:
  bool has_setting(const char* keyword, const char* value) const;

  std::string id_;
  std::vector<ScriptCommand> definitions_;
  std::vector<ScriptCommand> settings_;
};

}  // namespace jitstager::apps
