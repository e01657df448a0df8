#include "apps/tools/lammps/route.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <regex>

#include "apps/cli/values.hpp"
#include "apps/tools/lammps/plugin.hpp"
#include "apps/tools/lammps/rewrite.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::apps {
namespace {

/// Binary dumps name their columns, units and time from this release on.
constexpr int first_named_dump_release = 20201029;

void require_form(const std::string& text, const char* pattern, const std::string& complaint) {
  if (!std::regex_match(text, std::regex(pattern))) throw UsageError(complaint);
}

/// A misspelt compute would otherwise be no more than a warning, for a whole run.
void require_source(const std::string& name, const LammpsOptions& options, const Script& script) {
  static const std::map<std::string, std::string> kinds = {
      {"c_", "compute"}, {"f_", "fix"}, {"v_", "variable"}};
  const auto kind = kinds.find(name.substr(0, 2));
  // LAMMPS makes computes of its own, such as thermo_temp, and variables may come from -var.
  if (kind == kinds.end() || name.starts_with("c_thermo_") || !script.unfollowed().empty()) return;
  const std::string id = name.substr(2, name.find('[') - 2);
  const bool is_added =
      kind->first == "c_" && std::ranges::any_of(options.computes, [&](const auto& compute) {
        return split_command(compute).at(0) == id;
      });
  const bool may_be_defined =
      std::ranges::any_of(script.commands(), [&](const ScriptCommand& command) {
        if (command.size() < 2) return false;
        const bool is_its_fix = command[0] == "fix" && id.starts_with(command[1] + "_");
        return is_its_fix ||
               (command[0] == kind->second &&
                (unquoted(command[1]) == id || command[1].find('$') != std::string::npos));
      });
  if (is_added || may_be_defined) return;
  throw UsageError(fmt::format("{} is tapped, but the script defines no {} '{}'{}", name,
                               kind->second, id,
                               kind->first == "c_" ? "; add it with --compute" : ""));
}

const Script& whole_script(const LammpsArguments& arguments, const std::string& user) {
  if (!arguments.script) throw UsageError(user + " needs the script as a file, after -in");
  if (const std::string& why = arguments.script->unfollowed(); !why.empty())
    throw UsageError(fmt::format("{} cannot follow this script: {}", user, why));
  return *arguments.script;
}

/// What apps/lammps/insertion.cpp reads.
std::string tap_variable(const LammpsOptions& options, const LammpsTap& tap) {
  std::string text;
  const auto add = [&text](const char* key, const std::vector<std::string>& values) {
    for (std::string value : values) {
      std::ranges::replace(value, '\n', ' ');
      text += fmt::format("{} {}\n", key, value);
    }
  };
  if (!options.every.empty()) {
    add("every", {options.every});
    add("column", tap.columns);
  }
  add("compute", options.computes);
  add("element", options.elements);
  add("attribute", options.attributes);
  return text;
}

Route through_fix(const Path& program, const LammpsOptions& options,
                  const LammpsArguments& arguments, const LammpsTap& tap) {
  Route route{.start = {.arguments = arguments.words,
                        .variables = {{"JITSTAGER_LAMMPS_TAP", tap_variable(options, tap)}}},
              .attributes = {"dt"}};
  for (std::string name : options.attributes) {
    std::ranges::replace(name, '[', '_');
    std::erase(name, ']');
    route.attributes.push_back(name);
  }
  if (arguments.script)
    route.start.scripts =
        rewrite_for_fix(*arguments.script, options, tap.dump ? &*tap.dump : nullptr);
  if (!route.start.scripts.empty())
    route.start.arguments = arguments.with_script(inherited_script(0));
  route.start.arguments.insert(route.start.arguments.begin(), program);
  return route;
}

Route through_plugin(const LammpsBinary& binary, const Path& plugin, const LammpsOptions& options,
                     const LammpsArguments& arguments, const LammpsTap& tap) {
  Route route = through_fix(binary.path, options, arguments, tap);
  StartLammps& start = route.start;
  start.variables.merge(variables_to_load(plugin));
  if (arguments.script_word) {
    // The plugin runs the script itself, so that it can flush the taps before an error aborts MPI.
    std::string& script = start.arguments[1 + *arguments.script_word];
    start.variables["JITSTAGER_LAMMPS_SCRIPT"] =
        std::exchange(script, inherited_script(start.scripts.size()));
    start.scripts.emplace_back("smarttap_script\n");
  }
  route.announcement = fmt::format("tapping LAMMPS {} through a plugin", binary.version);
  return route;
}

Route through_dump(const LammpsBinary& binary, const std::string& why, const Options& options,
                   const LammpsArguments& arguments, const LammpsTap& tap) {
  const auto refuse_if = [&why](bool condition, const char* what) {
    if (condition) throw UsageError(fmt::format("{}, and there is no plugin: {}", what, why));
  };
  refuse_if(binary.date < first_named_dump_release,
            "dumps before 29 Oct 2020 do not name their columns");
  refuse_if(!options.lammps.attributes.empty(), "a dump cannot carry --attr");
  refuse_if(arguments.reorders_ranks, "the readers of a dump cannot follow -reorder");
  refuse_if(arguments.script && defines_tap(*arguments.script), "the script has a `fix smarttap`");
  refuse_if(tap.dump && !options.lammps.computes.empty(), "a replaced dump cannot take --compute");
  refuse_if(
      std::ranges::any_of(tap.elements, [](const auto& name) { return name.starts_with('$'); }),
      "the dump's elements come from variables (give --elements)");
  const Script& script = whole_script(arguments, "tapping through a dump");
  const Path out = wire::RunDirectory(options.out).root();
  const Path parent = options.tap.spill_directory.empty()
                          ? out.parent_path()
                          : std::filesystem::absolute(options.tap.spill_directory);
  Route route{
      .start = {.arguments = arguments.with_script(inherited_script(0)),
                .scripts = rewrite_for_dump(script, options.lammps, tap.columns,
                                            tap.dump ? &*tap.dump : nullptr),
                .dumps = ReadDumps{parent / (out.filename().string() + ".dumps"),
                                   arguments.partitions, tap.columns, tap.elements, !tap.dump}}};
  route.start.arguments.insert(route.start.arguments.begin(), binary.path);
  route.announcement =
      fmt::format("tapping LAMMPS {} through its binary dump, because {}", binary.version, why);
  return route;
}

}  // namespace

LammpsArguments::LammpsArguments(std::vector<std::string> given) : words(std::move(given)) {
  std::map<std::string, std::string> variables;
  for (size_t w = 0; w < words.size(); ++w) {
    const std::string& flag = words[w];
    size_t values = 0;
    while (w + values + 1 < words.size() && !words[w + values + 1].starts_with('-')) ++values;
    if (flag == "-in" || flag == "-i") script_word = w + 1;
    if ((flag == "-var" || flag == "-v") && values == 2) variables[words[w + 1]] = words[w + 2];
    reorders_ranks |= flag == "-reorder" || flag == "-ro" || flag == "-mpicolor" || flag == "-m";
    for (size_t v = 1; v <= values && (flag == "-partition" || flag == "-p"); ++v) {
      const std::vector<std::string> numbers = split(words[w + v], 'x');
      const auto count = numbers.size() == 2 ? to_number<uint16_t>(numbers[0]) : 1;
      partitions.insert(partitions.end(), count.value_or(0),
                        to_number<uint32_t>(numbers.back()).value_or(0));
    }
  }
  if (!script_word) return;
  if (*script_word == words.size()) throw UsageError("-in needs a script");
  const std::string& path = words[*script_word];
  if (::access(path.c_str(), R_OK) != 0)
    throw UsageError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  if (std::filesystem::is_regular_file(path)) script.emplace(path, variables);
}

std::vector<std::string> LammpsArguments::with_script(const std::string& path) const {
  std::vector<std::string> changed = words;
  changed.at(script_word.value()) = path;
  return changed;
}

bool defines_tap(const Script& script) {
  return std::ranges::any_of(script.commands(), [](const ScriptCommand& command) {
    return command[0] == "fix" && command.size() > 3 && command[3] == "smarttap";
  });
}

LammpsTap::LammpsTap(const LammpsOptions& options, const LammpsArguments& arguments)
    : elements(options.elements) {
  for (const std::string& compute : options.computes) {
    require_form(compute, R"(\s*\w+\s+\w+\s+[^\s#].*)",
                 "--compute '" + compute + "' is not of the form 'ID GROUP STYLE ...'");
  }
  for (const std::string& name : options.attributes) {
    require_form(name, R"([cf]_\w+(\[\d{1,6}\]){0,2}|v_\w+)",
                 "--attr names '" + name + "', which is not c_ID, f_ID or v_NAME");
    if (arguments.script && name[0] != 'v') require_source(name, options, *arguments.script);
  }
  if (!options.replace_dump.empty()) {
    if (!options.every.empty() || !options.columns.empty())
      throw UsageError(
          "--replace-dump takes the interval and the columns from the dump, so give neither "
          "--every nor --tap");
    dump.emplace(whole_script(arguments, "--replace-dump"), options.replace_dump);
    if (dump->definitions().size() == 1) columns = dump->columns_of(dump->definitions()[0]);
    for (const ScriptCommand& setting : dump->settings()) {
      if (setting[0] != "element" || !options.elements.empty()) continue;
      elements.clear();
      std::transform(setting.begin() + 1, setting.end(), std::back_inserter(elements), unquoted);
    }
    return;
  }
  if (options.every.empty()) {
    if (options.columns.empty() && options.computes.empty() && elements.empty() &&
        options.attributes.empty())
      return;
    throw UsageError("--tap, --compute, --elements and --attr need --every");
  }
  require_form(options.every, R"([1-9][0-9]{0,8}|v_\w+)",
               "--every needs a number of timesteps above zero, or v_NAME");
  columns = options.columns.empty() ? std::vector<std::string>{"id", "type", "x", "y", "z"}
                                    : parse_fields(options.columns);
  for (const std::string& column : columns) {
    const std::string complaint =
        "--tap names '" + column + "', which is no attribute of `dump custom`";
    if (!wire::lammps_type(column)) throw UsageError(complaint);
    require_form(column, R"([\w-]+(\[[0-9*]+\])?)", complaint);
    if (arguments.script) require_source(column, options, *arguments.script);
  }
}

Route choose_route(const Options& options, const LammpsArguments& arguments, const LammpsTap& tap,
                   const LammpsBinary* binary) {
  const LammpsOptions& lammps = options.lammps;
  std::string why_not_fix = tap.dump ? beyond_the_fix(*tap.dump) : "";
  if (binary == nullptr) {
    const Path program = posix::installed_path("libexec/jitstager-lammps");
    if (!std::filesystem::exists(program))
      throw UsageError(
          "this build has no LAMMPS of its own, and there is no lmp on PATH; name yours with "
          "--lmp");
    if (!lammps.headers.empty() || lammps.route != "auto")
      throw UsageError("--headers and --route go with --lmp");
    if (!why_not_fix.empty()) throw UsageError(why_not_fix + "; name a LAMMPS with --lmp");
    return through_fix(program, lammps, arguments, tap);
  }
  if (lammps.route == "dump")
    return through_dump(*binary, "--route says so", options, arguments, tap);
  if (why_not_fix.empty()) {
    const Plugin plugin = find_or_build_plugin(*binary, lammps.headers, lammps.attach);
    if (plugin.why_not.empty())
      return through_plugin(*binary, plugin.directory, lammps, arguments, tap);
    why_not_fix = plugin.why_not;
    if (!lammps.headers.empty() || lammps.route == "plugin") {
      throw UsageError(fmt::format("{} (LAMMPS {}) cannot take the plugin: {}",
                                   binary->path.string(), binary->version, why_not_fix));
    }
  }
  if (lammps.route == "plugin") throw UsageError(why_not_fix);
  return through_dump(*binary, why_not_fix, options, arguments, tap);
}

}  // namespace jitstager::apps
