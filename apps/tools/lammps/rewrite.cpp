#include "apps/tools/lammps/rewrite.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "apps/tools/lammps/rank.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

using Replacement = std::optional<std::vector<std::string>>;

std::string line_of(const ScriptCommand& command) {
  return fmt::to_string(fmt::join(command, " "));
}

/// A LAMMPS condition, on whether there is a compute, fix, dump or variable of that ID.
std::string if_defined(const std::string& kind, const std::string& id, bool is_wanted = true) {
  return fmt::format(R"x(if "$(is_defined({},{})) == {:d}" then )x", kind, id, is_wanted);
}

/// Quotes each word, so that LAMMPS takes no `$`, `#` or `&` of the user's text for its own.
std::string quoted_words(const std::string& text) {
  std::string line;
  for (const std::string& word : split_command(text)) {
    const std::string plain = unquoted(word);
    const char quote = plain.find('"') == std::string::npos ? '"' : '\'';
    line += fmt::format(" {0}{1}{0}", quote, plain);
  }
  return line;
}

/// The files of a rewritten script. Our longer additions go into files of their own, because one
/// `include` needs no quotes, and so can stand inside any `if`.
class ScriptFiles {
 public:
  ScriptFiles(const Script& script, const LammpsOptions& options)
      : script_(script), options_(options) {}

  /// Returns the command that runs `text`.
  std::string include(const std::string& text) {
    const size_t index = std::ranges::find(added_, text) - added_.begin();
    if (index == added_.size()) added_.push_back(text);
    return "include " + inherited_script(script_.file_count() + index);
  }

  /// Whether the command defines a compute that --compute may have defined at an earlier run.
  bool repeats_compute(const ScriptCommand& command) const {
    return command[0] == "compute" && command.size() > 3 &&
           std::ranges::any_of(options_.computes, [&](const std::string& compute) {
             const ScriptCommand ours = split_command(compute);
             return ours.at(0) == command[1] && ours.at(2) == command[3];
           });
  }

  std::string remove_compute(const std::string& id) {
    return include(if_defined("compute", id) + "\"uncompute " + id + "\"\n");
  }

  std::vector<std::string> texts(const Script::Rewriter& rewriter) {
    std::vector<std::string> all = script_.rewritten(rewriter, inherited_script);
    all.insert(all.end(), added_.begin(), added_.end());
    return all;
  }

 private:
  const Script& script_;
  const LammpsOptions& options_;
  std::vector<std::string> added_;
};

bool starts_a_run(const ScriptCommand& command) {
  static const std::set<std::string> names = {"run", "minimize", "rerun", "temper",
                                              "neb", "hyper",    "prd",   "tad"};
  return names.contains(command[0].substr(0, command[0].find('/')));
}

/// The value of `pre` in a `run` command, which is "yes" by default.
std::string setup_word(const ScriptCommand& run) {
  const auto pre = std::find(run.begin(), std::ranges::find(run, "every"), "pre");
  return run[0] == "run" && run.end() - pre > 1 && *pre == "pre" ? pre[1] : "yes";
}

bool skips_setup(const ScriptCommand& run) {
  const std::string word = setup_word(run);
  return word == "no" || word == "off" || word == "false" || word == "0";
}

/// Whether LAMMPS may refuse the command, or a later one, while our dump exists.
bool conflicts_with_dump(const ScriptCommand& command) {
  static const std::set<std::string> names = {"change_box", "read_dump", "reset_timestep",
                                              "uncompute", "unfix"};
  return names.contains(command[0]) || (command[0] == "variable" && command.back() == "delete");
}

class DumpRewriter {
 public:
  DumpRewriter(const Script& script, const LammpsOptions& options)
      : script_(script), options_(options), files_(script, options) {}

  std::vector<std::string> replace(const ScriptDump& dump) {
    return files_.texts([&](const ScriptCommand& command) -> Replacement {
      if (!dump.is_named_by(command) || command[0] == "undump") return std::nullopt;
      if (command[0] == "dump_modify") {
        std::string line = "dump_modify " + command[1] + " flush yes";
        for (const ScriptCommand& setting : dump_settings(command)) {
          if (chooses_output(setting)) line += " " + line_of(setting);
        }
        return {{line}};
      }
      std::vector<std::string> columns = dump.columns_of(command);
      std::erase(columns, "typelabel");
      return {{count("dumps"), count("systems"),
               dump_line(command[1], command[2], command[4], columns), settings_line(command[1])}};
    });
  }

  /// The dump is defined anew before each run, with those of the columns that exist by then.
  std::vector<std::string> add(const std::vector<std::string>& columns) {
    check_order();
    check_intervals(columns);
    const std::string undump =
        files_.include(if_defined("dump", "jitstager") + "\"undump jitstager\"\n");
    const std::string define = files_.include(undump + "\n" + definition(columns));
    // The first run does its setup even under `pre no`.
    const std::string define_once =
        files_.include(if_defined("variable", "jitstager_has_run", false) + '"' + define + "\"\n");
    return files_.texts([&](const ScriptCommand& command) -> Replacement {
      const std::string line = line_of(command);
      if (starts_a_run(command)) return {{skips_setup(command) ? define_once : define, line}};
      if (conflicts_with_dump(command)) return {{undump, line}};
      if (files_.repeats_compute(command))
        return {{undump, files_.remove_compute(command[1]), line}};
      if (command[0] == "clear") return {{"variable jitstager_has_run delete", line}};
      return std::nullopt;
    });
  }

 private:
  /// Returns a command that adds one to a variable.
  std::string count(const std::string& what) {
    return files_.include(
        fmt::format("{0}\"variable {1} equal 0\"\nvariable {1} equal $(v_{1}+1)\n",
                    if_defined("variable", "jitstager_" + what, false), "jitstager_" + what));
  }

  /// DumpFileName in dump_reader.cpp takes the file's name apart.
  std::string dump_line(const std::string& id, const std::string& group, const std::string& every,
                        const std::vector<std::string>& columns) const {
    return fmt::format(
        "dump {} {} custom {} {}/{}-${{jitstager_systems}}-${{jitstager_dumps}}.%.*.bin {}", id,
        group, every, inherited_dump_directory(), launched_, fmt::join(columns, " "));
  }

  static std::string settings_line(const std::string& id) {
    return "dump_modify " + id + " time yes units yes";
  }

  std::string definition(const std::vector<std::string>& wanted) {
    std::string text = if_defined("variable", "jitstager_has_run", false) + '"' + count("systems") +
                       "\"\nvariable jitstager_has_run equal 1\n" + count("dumps") + "\n";
    for (const std::string& compute : options_.computes) {
      text += if_defined("compute", split_command(compute).at(0), false) + '"' +
              files_.include("compute" + quoted_words(compute) + "\n") + "\"\n";
    }
    static const std::map<std::string, std::string> kinds = {
        {"c_", "compute"}, {"f_", "fix"}, {"v_", "variable"}};
    std::vector<std::string> columns;
    for (const std::string& column : wanted) {
      const auto kind = kinds.find(column.substr(0, 2));
      if (kind == kinds.end()) {
        if (column != "typelabel") columns.push_back(column);
        continue;
      }
      const std::string variable = fmt::format("jitstager_column_{}", columns.size());
      text += fmt::format("variable {0} string \" \"\n{1}\"variable {0} string {2}\"\n", variable,
                          if_defined(kind->second, column.substr(2, column.find('[') - 2)), column);
      columns.push_back("${" + variable + "}");
    }
    // LAMMPS refuses a dump without columns.
    if (std::ranges::all_of(columns, [](const auto& name) { return name.starts_with('$'); }))
      columns.insert(columns.begin(), "id");
    const bool is_variable = options_.every.starts_with("v_");
    text += dump_line("jitstager", "all", is_variable ? "1" : options_.every, columns) + "\n" +
            settings_line("jitstager") + "\n";
    if (!is_variable) return text;
    // As for the fix, a value that is not in the future is taken as the interval.
    return text + fmt::format(
                      "variable jitstager_interval equal floor({0})*({0}>1)+({0}<=1)\n"
                      "variable jitstager_next equal {0}*({0}>step)+({0}<=step)*{1}*"
                      "(floor(step/{1})+1)\ndump_modify jitstager every v_jitstager_next\n",
                      options_.every, "v_jitstager_interval");
  }

  /// A dump that has been removed cannot be defined again for a run that skips its setup.
  void check_order() const {
    std::string removed_by;
    bool has_run = false;
    for (const ScriptCommand& command : script_.commands()) {
      if (has_run && (conflicts_with_dump(command) || files_.repeats_compute(command)))
        removed_by = command[0];
      if (!starts_a_run(command)) continue;
      if (setup_word(command).starts_with('$') || (skips_setup(command) && !removed_by.empty())) {
        throw UsageError(
            fmt::format("a dump cannot follow this script, because '{}' may skip its setup{}",
                        line_of(command), removed_by.empty() ? "" : " after " + removed_by));
      }
      removed_by.clear();
      has_run = true;
    }
  }

  /// LAMMPS would stop at a dump of an average that is not ready on each of its timesteps.
  void check_intervals(const std::vector<std::string>& columns) const {
    for (const ScriptCommand& fix : script_.commands()) {
      if (fix[0] != "fix" || fix.size() < 7 || fix[3] != "ave/atom") continue;
      const auto every = to_number<int64_t>(options_.every);
      const auto ready_every = to_number<int64_t>(fix[6]);
      const bool is_tapped = std::ranges::any_of(columns, [&](const std::string& column) {
        return column.substr(0, column.find('[')) == "f_" + fix[1];
      });
      if (is_tapped && every && ready_every > 0 && *every % *ready_every != 0) {
        throw UsageError(
            fmt::format("fix {} is ready every {} timesteps, so --every must be a "
                        "multiple of that",
                        fix[1], *ready_every));
      }
    }
  }

  const Script& script_;
  const LammpsOptions& options_;
  ScriptFiles files_;
  /// It keeps this launch's files apart from any that an earlier one has left.
  const int64_t launched_ = static_cast<int64_t>(posix::wall_time());
};

}  // namespace

std::vector<std::string> rewrite_for_fix(const Script& script, const LammpsOptions& options,
                                         const ScriptDump* dump) {
  ScriptFiles files(script, options);
  if (dump == nullptr && std::ranges::none_of(script.commands(), [&](const auto& command) {
        return files.repeats_compute(command);
      }))
    return {};
  return files.texts([&](const ScriptCommand& command) -> Replacement {
    if (files.repeats_compute(command))
      return {{files.remove_compute(command[1]), line_of(command)}};
    if (dump == nullptr || !dump->is_named_by(command)) return std::nullopt;
    if (command[0] == "undump") return {{"smarttap_dump remove"}};
    if (command[0] == "dump") {
      return {{fmt::format("smarttap_dump define {} {} {}", command[2], command[4],
                           line_of(dump->columns_of(command)))}};
    }
    std::string line = "smarttap_dump modify";
    for (const ScriptCommand& setting : dump_settings(command)) {
      const bool is_default = setting[0] == "pbc" || setting[0] == "triclinic/general";
      if ((chooses_output(setting) && !is_default) || setting[0] == "element")
        line += " " + line_of(setting);
    }
    return {{line}};
  });
}

std::vector<std::string> rewrite_for_dump(const Script& script, const LammpsOptions& options,
                                          const std::vector<std::string>& columns,
                                          const ScriptDump* dump) {
  DumpRewriter rewriter(script, options);
  return dump != nullptr ? rewriter.replace(*dump) : rewriter.add(columns);
}

std::string beyond_the_fix(const ScriptDump& dump) {
  for (const ScriptCommand& setting : dump.settings()) {
    const bool changes_values = setting[0] == "pbc" || setting[0] == "triclinic/general";
    if (setting[0] == "every/time" || (changes_values && setting[1] != "no") ||
        (setting[0] == "thresh" && setting.back() == "LAST"))
      return fmt::format("only LAMMPS's own dump can do 'dump_modify {}'", line_of(setting));
  }
  return "";
}

}  // namespace jitstager::apps
