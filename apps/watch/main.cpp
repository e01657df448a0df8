// jitstager-view: the program that `jitstager` execs for the commands that draw a run.
#include "apps/report/report.hpp"
#include "apps/tools/input/listed_ids.hpp"
#include "apps/watch/commands.hpp"
#include "formats/posix/console.hpp"

int main(int count, char** arguments) {
  using namespace jitstager;
  return exit_status_of([&] {
    const std::map<std::string, int (*)(const apps::Options&)> commands = {
        {"report", apps::report}, {"try", apps::try_on_run}, {"watch", apps::watch_run}};
    std::optional<apps::Options> options = apps::parse_options(count, arguments);
    if (!options) return 0;
    apps::load_listed_ids(*options);
    return commands.at(options->command)(*options);
  });
}
