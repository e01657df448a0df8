// The `jitstager` command. It steers live runs itself, so that those commands start quickly. For
// the rest it execs a program in libexec that links HDF5 and MPI.
#include <map>

#include "apps/cli/printing.hpp"
#include "apps/steer/steer.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

int main(int count, char** arguments) {
  using namespace jitstager;
  return exit_status_of([&] {
    const std::map<std::string, int (*)(const apps::Options&)> steering = {
        {"swap", apps::swap},       {"set", apps::set},       {"stop", apps::stop},
        {"trigger", apps::trigger}, {"status", apps::status}, {"top", apps::top}};
    std::vector<std::string> words(arguments, arguments + count);
    if (count > 1 && words[1] == "complete") {
      for (const std::string& choice : apps::complete({words.begin() + 2, words.end()}))
        apps::print(choice + "\n");
      return 0;
    }
    if (count > 1 && !steering.contains(words[1])) {
      const std::map<std::string, std::string> programs = {
          {"bench", "bench"}, {"report", "view"}, {"try", "view"}, {"watch", "view"}};
      words[0] = posix::installed_path(
          "libexec/jitstager-" + (programs.contains(words[1]) ? programs.at(words[1]) : "tools"));
      if (words[1] == "bench" && !std::filesystem::exists(words[0]))
        throw UsageError("the benchmarks are not built; `./dev build` builds them");
      posix::become(words);
    }
    const std::optional<apps::Options> options = apps::parse_options(count, arguments);
    // The ids may have to be read from a run.
    if (options && options->op.selects("ids-from")) {
      words[0] = posix::installed_path("libexec/jitstager-tools");
      posix::become(words);
    }
    return options ? steering.at(options->command)(*options) : 0;
  });
}
