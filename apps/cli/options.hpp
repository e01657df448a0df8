// The command line and configuration file, as parsed. All subcommands share one Options, whose
// members are grouped by the part that uses them. declarations.cpp gives each its flag and help.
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
  /// The values of each transform's option. One that is not given has an empty list.
  std::map<std::string, std::vector<std::string>> transforms;
  std::vector<std::string> cells;    ///< ARRAY=FILE
  std::vector<std::string> regions;  ///< ARRAY=REGION, or a region of coordinates for all arrays.
  std::vector<std::string> coarsen;  ///< N or ARRAY=N
  std::vector<std::string> cell_tags;
  /// The value of each selection option. One that is not given is empty.
  std::map<std::string, std::string> selection;

  bool selects(const std::string& option) const {
    return selection.contains(option) && !selection.at(option).empty();
  }
  bool has_source() const { return expression || snippet; }
  bool is_given() const {
    return has_source() || !set.empty() || !fields.empty() || !tags.empty() || !cells.empty() ||
           !regions.empty() || !coarsen.empty() || !cell_tags.empty() ||
           std::ranges::any_of(selection,
                               [](const auto& entry) { return !entry.second.empty(); }) ||
           std::ranges::any_of(transforms, [](const auto& entry) { return !entry.second.empty(); });
  }
};

/// Which recorded files or stored run to read, and which of their steps.
struct InputOptions {
  std::vector<std::string> paths;
  std::string steps;
  std::string timesteps;
  bool superseded = false;
  std::vector<std::string> columns;
  bool follow = false;
  double idle_timeout = 0;
  std::vector<std::string> only;  ///< The streams to take; empty for all.
};

/// The processes of a live run, how they connect, and how they run the operator.
struct LaunchOptions {
  uint32_t taps = 1;
  uint32_t stagers = 1;
  uint64_t stager_memory = uint64_t{4} << 30;
  std::string launcher;
  std::string interface;
  std::string provider;
  std::optional<double> connect_timeout;
  std::string on_tap_loss = "end";
  std::string on_mismatch;
  std::string on_alert;
  std::string features;
  std::string strategy = "auto";
  std::string from;
  bool append = false;
  bool rewind = false;
};

/// How each tap buffers and sends its blocks.
struct TapOptions {
  uint64_t memory = wire::TapSettings{}.memory;
  std::string spill_directory;
  double kernel_time_limit = wire::TapSettings{}.kernel_time_limit;
  std::string when_late;
  std::string when_full = "wait";
  std::string transport = "auto";
};

/// Where the operator runs and when blocks are pulled. `swap` can change these in a live run.
struct TuningOptions {
  std::string placement;
  std::optional<double> max_overhead;
  std::vector<std::string> schedule;
  std::optional<double> max_delay;
};

/// How steps are written to disk.
struct StorageOptions {
  std::string layout = "steps";
  std::string part_directory;
  uint64_t keep_last = 0;
  uint64_t stripe_size = 0;
  uint64_t write_buffer = 4 << 20;
  std::string io = "posix";
  std::string compress;
  std::vector<std::string> precision;
  std::vector<std::string> compactor;
  bool no_store = false;
};

struct ReplayOptions {
  double interval = 0;
  uint32_t loop = 1;
  std::string history_from;
  bool quiet = false;  ///< Has no flag. --placement post sets it to suppress the raw run's summary.
};

/// The format and the records that `export`, `subscribe` and `replay --to` write.
struct ExportOptions {
  std::string to;
  std::string where;
  std::optional<int64_t> piece;
  std::string array;
  std::string topology;
  bool latest = false;
  bool series = false;
  std::string profile;
  bool alerts = false;

  bool wants_measures() const { return series || !profile.empty() || alerts; }
};

struct ApplyOptions {
  std::optional<uint32_t> workers;
  uint64_t piece_rows = 1 << 20;
};

struct LammpsOptions {
  std::string program;  ///< From --lmp. It is empty for the LAMMPS that this build links.
  std::string headers;
  std::string route = "auto";
  std::string replace_dump;
  std::vector<std::string> attributes;
  std::string every;
  std::vector<std::string> columns;  ///< From --tap.
  std::vector<std::string> computes;
  std::vector<std::string> elements;
  bool attach = false;
};

struct WarpxOptions {
  std::string python;
  std::string binary;
  std::optional<uint32_t> every;
  std::string diagnostic;
  bool attach = false;
};

struct CheckOptions {
  std::string emit;
  std::string cpu;
  bool header = false;
};

/// What `report`, `try` and `watch` show, and where.
struct ReportOptions {
  std::string png;
  uint16_t port = 0;
  std::string html;
  std::string trace;
};

/// When and where `swap` and `set` take effect.
struct SwapOptions {
  std::string ranks;
  std::optional<uint64_t> at_step;
  std::optional<int64_t> at_timestep;
  std::optional<int32_t> every;
  std::optional<uint32_t> to_version;
  bool undo = false;
  bool watch = false;
};

struct BenchOptions {
  std::string name;
  std::vector<std::string> only;
};

struct Options {
  std::string command;
  std::vector<std::string> after_dashes;
  std::string out;
  bool overwrite = false;
  std::string config;
  bool json = false;

  OperatorOptions op;
  std::string stream;  ///< The stream that `op` is for, or the only one to read.
  std::map<std::string, OperatorOptions> stream_operators;  ///< From [stream.NAME] tables.

  InputOptions input;
  LaunchOptions launch;
  TapOptions tap;
  TuningOptions tuning;
  StorageOptions storage;
  ReplayOptions replay;
  ExportOptions exporting;
  ApplyOptions apply;
  LammpsOptions lammps;
  WarpxOptions warpx;
  CheckOptions check;
  ReportOptions report;
  SwapOptions swap;
  BenchOptions bench;

  bool all = false;                   ///< rm --all
  std::optional<uint64_t> kernel_of;  ///< ls --kernel
  bool explain = false;               ///< status --explain
  double refresh = 1;                 ///< top --interval
  bool quick = false;                 ///< bench --quick
};

/// Returns nullopt if the call only asked for help, which has been printed. Throws UsageError.
std::optional<Options> parse_options(int count, char** arguments);

/// For shell completion: the choices for the last of the words after `jitstager`. Returns none
/// where a file's name is expected.
std::vector<std::string> complete(const std::vector<std::string>& words);

}  // namespace jitstager::apps
