// jitstager-lammps-rank FILE: one rank of `jitstager lammps`, which becomes LAMMPS as FILE says.
// Without FILE it is the reader of that rank's dump, and is told of it on standard input.
#include <unistd.h>

#include "apps/tools/lammps/rank.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/socket.hpp"

int main(int count, char** words) {
  using namespace jitstager;
  return exit_status_of([&] {
    const std::string message =
        count > 1 ? posix::read_file(words[1])
                  : posix::receive_message(posix::File(::dup(STDIN_FILENO), "standard input"),
                                           SIZE_MAX, HUGE_VAL)
                        .value();
    const auto job = wire::from_message<std::variant<apps::StartLammps, apps::ReadDumps>>(message);
    if (const auto* dumps = std::get_if<apps::ReadDumps>(&job)) return read_dumps(*dumps);
    return start_lammps(std::get<apps::StartLammps>(job), false);
  });
}
