#include "apps/cli/help.hpp"

#include <fmt/format.h>

#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

/// A heading of the help, with its commands or long options in the order of their listing.
struct Task {
  const char* title;
  const char* everyday;
  const char* rare = "";  ///< Only --help-all lists these, unless a command has few options.
};

constexpr Task command_tasks[] = {
    {"Tap a simulation", "lammps warpx run stage"},
    {"Work on recorded output", "check replay apply"},
    {"Follow and steer a live run", "watch status top subscribe try swap set trigger stop"},
    {"Use what is stored", "ls report export"},
    {"Look after a run or a host", "verify recover rm doctor bench"}};

constexpr Task option_tasks[] = {
    {"What to tap", "lmp replace-dump every tap compute python binary diag from",
     "headers route attr elements attach"},
    {"What to keep", "expression snippet set fields stream where undo to-version watch",
     "whole before after skip-empty ids-from features on-mismatch on-alert at-step at-timestep "
     "ranks"},
    {"Where it goes", "output to series profile html png port trace overwrite append",
     "alerts array topology save rewind no-store keep-last all"},
    {"What to read", "on steps timesteps only follow",
     "columns piece latest superseded interval loop idle-timeout history-from"},
    {"Sorting, binning and indexing", "",
     "sort-by partition overlap histogram binned-mean bonds rdf clusters tag index"},
    {"Grids and fields", "", "region coarsen cells tag-cells compactor"},
    {"How it is stored", "", "compress precision layout part-dir stripe-size write-buffer io"},
    {"Processes and the network", "taps stagers workers",
     "launcher interface provider transport connect-timeout on-tap-loss piece-rows"},
    {"Memory and speed", "",
     "tap-memory stager-memory when-full spill-dir when-late placement max-overhead schedule "
     "max-delay strategy kernel-time-limit quick"},
    {"What to print", "json", "explain kernel emit cpu header"},
    {"Settings and help", "config help help-all version"}};

constexpr size_t few_options = 20;

class GroupedHelp : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return make_description(app) + make_usage(app, name) + make_positionals(app) +
           list_commands(*app) + list_options(*app, mode == CLI::AppFormatMode::All) + "\n" +
           make_footer(app);
  }

 private:
  std::string list_commands(const CLI::App& app) const {
    if (app.get_parent() != nullptr) return "";
    std::string text;
    for (const Task& task : command_tasks) {
      text += fmt::format("\n{}:\n", task.title);
      for (const std::string& name : split(task.everyday, ' '))
        text += make_subcommand(app.get_subcommand(name));
    }
    return text;
  }

  std::string list_options(const CLI::App& app, bool lists_all) const {
    std::vector<const CLI::Option*> unlisted = app.get_options(&CLI::Option::nonpositional);
    lists_all |= unlisted.size() <= few_options;
    std::string text;
    for (const Task& task : option_tasks) {
      std::vector<const CLI::Option*> group;
      for (const std::string& name :
           split(fmt::format("{} {}", task.everyday, lists_all ? task.rare : ""), ' ')) {
        const CLI::Option* option = app.get_option_no_throw("--" + name);
        if (std::erase(unlisted, option) > 0) group.push_back(option);
      }
      if (!group.empty()) text += make_group(task.title, false, group);
    }
    if (unlisted.empty()) return text;
    return text + (lists_all
                       ? make_group("Other options", false, unlisted)
                       : fmt::format("\n--help-all lists {} more options.\n", unlisted.size()));
  }
};

}  // namespace

void group_help_by_task(CLI::App& app) {
  app.set_help_flag("-h,--help", "List the everyday options");
  app.set_help_all_flag("--help-all", "List every option");
  app.formatter(std::make_shared<GroupedHelp>());
}

}  // namespace jitstager::apps
