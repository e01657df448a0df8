// jitstager-apply LAUNCH_FILE: one rank of `jitstager apply`. Rank 0 is the master.
#include <csignal>

#include "apps/apply/job.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/service/watchdog.hpp"

int main(int count, char** arguments) {
  using namespace jitstager;
  return exit_status_of([&] {
    if (count != 2) throw UsageError("this program is started by `jitstager apply`");
    stager::Launch launch = from_binary(posix::read_file(arguments[1]));
    std::signal(SIGXFSZ, SIG_IGN);
    stager::Watchdog watchdog("rank", launch.taps.timeout, arguments[1]);
    stager::KernelCache kernels;
    const std::unique_ptr<stager::StagerGroup> group = stager::make_mpi_group();
    const stager::Watchdog::Membership membership(watchdog, *group);
    if (group->size() < 2)
      throw UsageError("MPI has joined no other ranks; under srun, try --mpi=pmix");
    launch.spans_hosts = count_hosts(*group) > 1;
    return (group->rank() == 0 ? apps::be_master : apps::be_worker)(launch, kernels, *group);
  });
}
