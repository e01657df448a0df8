// jitstager-stage LAUNCH_FILE: one stager of an MPI job. `jitstager stage` and the launchers start
// it, with a file that holds the Launch.
#include <fmt/format.h>
#include <unistd.h>
#include <csignal>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/fabric_library.hpp"
#include "stager/run/proposal.hpp"
#include "stager/run/recover.hpp"
#include "stager/service/service.hpp"

namespace jitstager::stager {
namespace {

/// Lets the last messages reach the taps before the endpoint closes.
void flush(transport::Endpoint& endpoint) {
  const double deadline = posix::steady_time() + 1;
  while (!endpoint.is_idle() && posix::steady_time() < deadline) endpoint.poll(0.005);
}

/// From this stager's wall clock to that of stager 0, which reads its own between two collectives.
double measure_clock_offset(StagerGroup& group) {
  const double before = posix::wall_time();
  group.all_gather("");
  const double theirs = from_binary(group.all_gather(to_binary(posix::wall_time())).front());
  return posix::clock_offset(before, theirs, posix::wall_time());
}

/// Stagers listen on loopback unless --interface is given, which will not do on several nodes.
void check_loopback(size_t hosts) {
  const std::string advice =
      "Name the network that the nodes share with --interface; this host has " +
      posix::list_interfaces();
  if (hosts > 1)
    throw UsageError(fmt::format("the stagers run on {} hosts, but would listen on loopback. {}",
                                 hosts, advice));
  const char* nodes = std::getenv("SLURM_JOB_NUM_NODES");
  if (nodes != nullptr && std::atoi(nodes) > 1)
    warn("the stagers listen on loopback, so taps on the job's other nodes cannot reach them. " +
         advice);
}

/// A launcher that starts us before it has checked its input locks the launch file until it has.
/// Loading libfabric is the slow part of a start, and changes nothing, so it need not wait.
/// Returns false if the launcher has died meanwhile.
bool await_launcher(const Path& launch_file) {
  if (!posix::is_locked(launch_file)) return true;
  transport::fabric_library();
  while (posix::is_locked(launch_file)) ::usleep(1000);
  return std::filesystem::exists(launch_file);
}

int stage(const Path& launch_file) {
  if (!await_launcher(launch_file)) return 1;
  Launch launch = from_binary(posix::read_file(launch_file));
  // A stager holds a socket and a memory file for each of its taps.
  posix::raise_open_file_limit();
  std::signal(SIGXFSZ, SIG_IGN);  // Then a write past `ulimit -f` is an error like any other.
  std::signal(SIGPIPE, SIG_IGN);
  posix::yield_to_others();
  Watchdog watchdog("stager", launch.taps.timeout, launch_file);
  // A simulation may be waiting, so a compilation gets less time here than in `recover`.
  KernelCache kernels(6 * jit::vet_seconds);
  // Like the compiler's process it must start before MPI does, so it is told its rank later.
  std::unique_ptr<posix::Child> relay;
  auto [to_relay, relay_input] = posix::socket_pair("the relay");
  if (!launch.upstream.empty()) {
    relay = std::make_unique<posix::Child>(
        posix::Command{.arguments = {posix::installed_path("libexec/jitstager-relay")},
                       .descriptors = {{STDIN_FILENO, relay_input.descriptor()}},
                       .signal_when_orphaned = SIGKILL});
  }
  transport::fabric_library();
  const std::unique_ptr<StagerGroup> group = make_mpi_group();
  const Watchdog::Membership membership(watchdog, *group);
  catch_interrupts();

  // Every stager must learn whether every other could start, or those that could would hang.
  std::unique_ptr<RunState> run_state;
  Stack stack;
  std::optional<transport::Endpoint> endpoint;
  wire::Contact contact{.key = transport::random_key(), .settings = launch.taps};
  const size_t hosts = count_hosts(*group);
  launch.spans_hosts = hosts > 1;
  const int own_status = exit_status_of([&] {
    if (launch.interface.empty() && group->rank() == 0 && launch.launcher_pid == 0)
      check_loopback(hosts);
    contact.host =
        launch.interface.empty() ? posix::loopback : posix::address_of_interface(launch.interface);
    endpoint.emplace(launch.provider, contact.host);
    stack = make_stack(launch.schedule, kernels);
    if (group->rank() == 0) run_state = claim_run(launch, kernels);
    return 0;
  });
  const std::vector<std::string> statuses = group->all_gather(std::to_string(own_status));
  if (const int worst = std::stoi(std::ranges::max(statuses)); worst != 0) return worst;
  launch.part_directory =
      group->all_gather(run_state ? run_state->launch().part_directory : "").front();
  const Json part_directories =
      from_binary(group
                      ->all_gather(to_binary(run_state ? run_state->part_directories()
                                                       : std::set<std::string>()))
                      .front());
  for (const Json& parts : part_directories) PartFiles(wire::RunDirectory(launch.out)).sweep(parts);

  contact.key = group->all_gather(contact.key).front();
  contact.addresses = group->all_gather(endpoint->domain().address());
  contact.provider = endpoint->domain().provider();

  const Service::Resources resources{
      launch,    kernels,         *group,      watchdog,
      *endpoint, run_state.get(), relay.get(), measure_clock_offset(*group)};
  try {
    if (relay)
      posix::send_message(to_relay,
                          wire::to_message(StartRelay{launch, group->rank(), group->size()}));
    const int status = Service(resources, contact, std::move(stack)).run();
    flush(*endpoint);
    return status;
  } catch (const std::exception& error) {
    print_error(error.what());
    if (run_state) run_state->directory().remove_contact();
    group->abort(1);
  }
  return 1;
}

}  // namespace
}  // namespace jitstager::stager

int main(int count, char** arguments) {
  using namespace jitstager;
  return exit_status_of([&] {
    // `jitstager doctor` asks whether a launcher starts one job of our MPI.
    if (count == 3 && std::string_view(arguments[1]) == "--expect-ranks")
      return std::to_string(stager::make_mpi_group()->size()) == arguments[2] ? 0 : 1;
    if (count != 2) throw UsageError("this program is started by `jitstager stage`");
    return stager::stage(arguments[1]);
  });
}
