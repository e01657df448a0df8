// jitstager-tools: the program that `jitstager` execs for the commands that need HDF5.
#include <map>

#include "apps/steer/steer.hpp"
#include "apps/tools/input/listed_ids.hpp"
#include "apps/tools/launch/apply.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/console.hpp"

int main(int count, char** arguments) {
  using namespace jitstager;
  return exit_status_of([&] {
    const std::map<std::string, int (*)(const apps::Options&)> commands = {
        {"replay", apps::replay},       {"lammps", apps::run_lammps},   {"run", apps::run_program},
        {"stage", apps::stage},         {"check", apps::check},         {"ls", apps::list_run},
        {"export", apps::export_run},   {"recover", apps::recover_run}, {"verify", apps::verify},
        {"subscribe", apps::subscribe}, {"apply", apps::apply},         {"rm", apps::remove},
        {"doctor", apps::doctor},       {"warpx", apps::run_warpx},     {"swap", apps::swap}};
    std::optional<apps::Options> options = apps::parse_options(count, arguments);
    if (!options) return 0;
    apps::load_listed_ids(*options);
    const auto command = commands.at(options->command);
    return options->tuning.placement == "post" ? apps::launch_and_apply(*options, command)
                                               : command(*options);
  });
}
