// The command line and configuration file, as parsed. Every subcommand draws on the one set.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::apps {

/// An operator as the user gives it.
struct OperatorOptions {
  std::optional<std::string> expression;
  std::optional<std::string> snippet;
  std::vector<std::string> set;  ///< NAME=VALUE
  std::vector<std::string> fields;
  std::vector<std::string> tags;
  /// By option. Those that are not given have no values.
  std::map<std::string, std::vector<std::string>> transforms;
  std::vector<std::string> cells;    ///< ARRAY=FILE
  std::vector<std::string> regions;  ///< ARRAY=SLICES
  std::vector<std::string> cell_tags;

  bool has_source() const { return expression || snippet; }
  bool is_given() const {
    return has_source() || !set.empty() || !fields.empty() || !tags.empty() || !cells.empty() ||
           !regions.empty() || !cell_tags.empty() ||
           std::ranges::any_of(transforms, [](const auto& entry) { return !entry.second.empty(); });
  }
};

struct Options {
  std::string command;
  std::vector<std::string> inputs;
  std::vector<std::string> after_dashes;
  std::string out;
  std::string config;
  bool json = false;
  bool quiet = false;  ///< Not an option: the run is only a stage of what was asked.

  OperatorOptions op;
  std::string stream;
  std::map<std::string, OperatorOptions> stream_operators;  ///< From [stream.NAME] tables.
  std::string steps;
  std::string timesteps;
  bool superseded = false;

  // Launching.
  uint32_t taps = 1;
  uint32_t stagers = 1;
  uint64_t stager_memory = uint64_t{4} << 30;
  uint64_t tap_memory = wire::TapSettings{}.memory;
  std::string spill_directory;
  std::optional<double> connect_timeout;
  double kernel_time_limit = wire::TapSettings{}.kernel_time_limit;
  std::string placement;
  std::optional<double> max_overhead;
  std::string features;
  std::string when_late;
  std::string when_full = "wait";
  std::string on_tap_loss = "end";
  std::vector<std::string> schedule;
  std::optional<double> max_delay;
  std::string on_mismatch;
  std::string transport = "auto";
  std::string strategy = "auto";
  std::string layout = "steps";
  std::string part_directory;
  uint64_t keep_last = 0;
  uint64_t stripe_size = 0;
  uint64_t write_buffer = 4 << 20;
  std::string io = "posix";
  std::string compress;
  std::vector<std::string> precision;
  std::string interface;
  std::string provider;
  std::string from;
  std::vector<std::string> compactor;
  bool no_store = false;
  bool append = false;
  bool rewind = false;
  bool overwrite = false;

  // Reading files.
  std::vector<std::string> columns;
  double interval = 0;
  uint32_t loop = 1;
  bool follow = false;
  double idle_timeout = 0;
  std::string history_from;
  std::string to;
  std::string where;
  std::optional<int64_t> piece;
  std::string array;
  bool latest = false;

  // apply and rm
  std::optional<uint32_t> workers;
  uint64_t piece_rows = 1 << 20;
  bool all = false;

  // lammps
  std::string every;
  std::vector<std::string> tap;
  std::vector<std::string> computes;
  std::vector<std::string> elements;
  bool attach = false;

  // check
  std::string emit;
  std::string cpu;
  bool header = false;

  // report
  std::string html;
  std::string trace;

  // ls, status, swap, top and bench
  std::optional<uint64_t> kernel_of;
  bool explain = false;
  std::string ranks;
  std::optional<uint64_t> at_step;
  std::optional<uint32_t> to_version;
  bool watch = false;
  double refresh = 1;
  std::string benchmark;
  bool quick = false;
  std::vector<std::string> only;
};

/// Nothing if the call only asked for help, which has been printed. Throws UsageError.
std::optional<Options> parse_options(int count, char** arguments);

/// What the last of these words after `jitstager` may go on to be. None if it is a file's name.
std::vector<std::string> complete(const std::vector<std::string>& words);

}  // namespace jitstager::apps
