#include "apps/tools/lammps/script_dumps.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

/// The words of `dump ID GROUP STYLE N FILE`.
constexpr size_t words_before_columns = 6;

bool is_dump_keyword(const std::string& word) {
  static const std::set<std::string> of_looks = {
      "append", "at",       "balance", "buffer", "checksum",  "colname", "compression_level",
      "double", "element",  "fileper", "flush",  "format",    "header",  "image",
      "label",  "maxfiles", "nfile",   "pad",    "precision", "scale",   "sfactor",
      "sort",   "tfactor",  "thermo",  "time",   "types",     "units",   "unwrap"};
  return of_looks.contains(word) || chooses_output({word});
}

/// The words that follow a keyword, at the least. They may look like keywords themselves.
size_t least_values(const std::string& keyword, const std::string& first) {
  if (first == "none" || first == "default") return 1;
  if (keyword == "thresh") return 3;
  return keyword == "format" || keyword == "colname" ? 2 : 1;
}

}  // namespace

std::string list_dumps(const Script& script) {
  std::string list;
  for (const ScriptCommand& command : script.commands()) {
    if (command[0] == "dump") list += fmt::format("\n  {}", fmt::join(command, " "));
  }
  return list;
}

bool chooses_output(const ScriptCommand& setting) {
  static const std::set<std::string> keywords = {
      "delay",   "every",  "every/time", "first",  "pbc",
      "refresh", "region", "skip",       "thresh", "triclinic/general"};
  return keywords.contains(setting[0]);
}

std::vector<ScriptCommand> dump_settings(const ScriptCommand& dump_modify) {
  std::vector<ScriptCommand> settings;
  for (size_t w = 2; w < dump_modify.size();) {
    const std::string& keyword = dump_modify[w++];
    if (!is_dump_keyword(keyword) || w == dump_modify.size()) {
      throw UsageError(fmt::format("--replace-dump cannot tell what '{}' means in: {}", keyword,
                                   fmt::join(dump_modify, " ")));
    }
    const size_t values = least_values(keyword, dump_modify[w]);
    ScriptCommand& setting = settings.emplace_back(ScriptCommand{keyword});
    const auto goes_on = [&] {
      return setting.size() <= values || (keyword == "element" && !is_dump_keyword(dump_modify[w]));
    };
    while (w < dump_modify.size() && goes_on()) setting.push_back(dump_modify[w++]);
  }
  return settings;
}

ScriptDump::ScriptDump(const Script& script, std::string id) : id_(std::move(id)) {
  for (const ScriptCommand& command : script.commands()) {
    if (!is_named_by(command)) continue;
    if (command[0] == "dump") definitions_.push_back(command);
    if (command[0] == "dump_modify")
      std::ranges::move(dump_settings(command), std::back_inserter(settings_));
  }
  if (definitions_.empty()) {
    const std::string dumps = list_dumps(script);
    throw UsageError(
        fmt::format("the script has no dump with the ID '{}'. {}{}", id_,
                    dumps.empty() ? "It has no dumps; give --every N" : "It has:", dumps));
  }
  for (const ScriptCommand& dump : definitions_) {
    if (!columns_of(dump).empty()) continue;
    throw UsageError(fmt::format(
        "--replace-dump needs a dump with a row for each atom, of style custom, atom, xyz, cfg, "
        "yaml, netcdf, dcd or xtc. This is none: {}",
        fmt::join(dump, " ")));
  }
}

bool ScriptDump::is_named_by(const ScriptCommand& command) const {
  return (command[0] == "dump" || command[0] == "dump_modify" || command[0] == "undump") &&
         command.size() > 1 && unquoted(command[1]) == id_;
}

bool ScriptDump::has_setting(const char* keyword, const char* value) const {
  return std::ranges::count(settings_, ScriptCommand{keyword, value}) > 0;
}

std::vector<std::string> ScriptDump::columns_of(const ScriptCommand& dump) const {
  if (dump.size() < words_before_columns) return {};
  const std::string style = dump[3].substr(0, dump[3].find('/'));
  if (style == "custom" || style == "cfg" || style == "yaml" || style == "netcdf")
    return {dump.begin() + words_before_columns, dump.end()};
  if (style != "atom" && style != "xyz" && style != "dcd" && style != "xtc") return {};
  std::vector<std::string> columns{"id", "type"};
  if (style == "xyz" &&
      std::ranges::count(settings_, "element", [](const ScriptCommand& one) { return one[0]; }) > 0)
    columns.emplace_back("element");
  std::string suffix = has_setting("unwrap", "yes") ? "u" : "";
  if (style == "atom" && !has_setting("scale", "no")) suffix = "s";
  columns.insert(columns.end(), {"x" + suffix, "y" + suffix, "z" + suffix});
  if (style == "atom" && has_setting("image", "yes"))
    columns.insert(columns.end(), {"ix", "iy", "iz"});
  return columns;
}

}  // namespace jitstager::apps
