// Reads a TOML file whose keys are the options' names.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

struct ConfigFile {
  /// A key with its values as they would be typed; a table gives NAME=VALUE for each member.
  struct Entry {
    std::string key;
    std::vector<std::string> values;
    std::string place;  ///< "file, line N"
  };

  std::vector<Entry> entries;
  std::map<std::string, OperatorOptions> streams;
};

/// A snippet's path is taken relative to the file. Throws UsageError.
ConfigFile read_config_file(const std::string& path);

/// Whether the key gives an operator's source, as -e or -f does.
bool is_source_key(const std::string& key);

}  // namespace jitstager::apps
