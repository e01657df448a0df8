// `bench schedule`: how much each stack disturbs a simulation that shares its link with the pulls.
#include <fcntl.h>
#include <unistd.h>

#include <sstream>

#include "apps/bench/results.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/files/journal.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

/// In a network namespace of its own, the loopback device is the one link, and can be slowed.
constexpr const char* with_slow_link =
    "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up mtu 9000 && "
    "tc qdisc add dev lo root tbf rate 400mbit burst 64k latency 100ms && exec \"$@\"";

struct Outcome {
  double seconds = 0;
  double communicating = 0;
  double transfer = 0;  ///< From a step's end in the simulation until its last block has landed.
  double time_to_data = 0;
};

/// Two ranks compute for 80 ms, then trade 250 kB each way, and give 4 MB each every fifth cycle.
Outcome run_workload(const std::vector<std::string>& options, int cycles) {
  const ScratchDirectory scratch;
  const Path out = scratch.path() / "out";
  std::vector<std::string> words = {"unshare", "--map-root-user",
                                    "--net",   "sh",
                                    "-c",      with_slow_link,
                                    "sh",      posix::installed_path("bin/jitstager"),
                                    "run",     "-o",
                                    out};
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--", "env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp",
                             "OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_mpi_yield_when_idle=1",
                             "MPIR_CVAR_NOLOCAL=1", "mpiexec", "-n", "2",
                             posix::installed_path("libexec/jitstager-phased"),
                             std::to_string(cycles), "5", "500000", "0.08", "250000"});
  const posix::File printed(scratch.path() / "printed", O_WRONLY | O_CREAT);
  if (posix::Child({.arguments = words, .descriptors = {{STDOUT_FILENO, printed.descriptor()}}})
          .wait() != 0) {
    throw Error(
        "the workload failed; this benchmark needs iproute2, and user and network namespaces");
  }
  Outcome outcome;
  std::istringstream(posix::read_file(scratch.path() / "printed")) >> outcome.seconds >>
      outcome.communicating;
  std::vector<double> transfers;
  std::vector<double> times_to_data;
  files::JournalContents journal = files::read_journal(wire::RunDirectory(out).journal());
  for (const auto& [index, step] : journal.steps["atoms"]) {
    transfers.push_back(step.timing->time_to_data - step.timing->stored - step.timing->blocked);
    times_to_data.push_back(step.timing->time_to_data);
  }
  if (transfers.empty()) return outcome;
  outcome.transfer = median(transfers);
  outcome.time_to_data = median(times_to_data);
  return outcome;
}

}  // namespace

Rows bench_schedule(const Options& options) {
  const int cycles = options.quick ? 40 : 100;
  const Outcome null = run_workload({"--transport", "null"}, cycles);
  Rows rows{{"null: communicating", 100 * null.communicating / null.seconds, "% of the run",
             1000 * null.seconds}};
  std::map<std::string, double> communicating;
  ProgressLine progress;
  for (const std::string name : {"file", "drain", "phase", "in-order", "rate=1", "rate=auto",
                                 "bandwidth=25MB", "phase,rate=1"}) {
    if (interrupted()) throw Error("interrupted");
    progress.update([&] { return "running " + name; });
    using Words = std::vector<std::string>;
    const Outcome outcome =
        run_workload(name == "file" ? Words{"--transport", "file"}
                                    : Words{"--transport", "fabric", "--schedule", name},
                     cycles);
    communicating[name] = outcome.communicating;
    rows.insert(rows.end(), {{name + ": slowdown", 100 * (outcome.seconds / null.seconds - 1), "%",
                              1000 * null.seconds},
                             {name + ": communication", outcome.communicating / null.communicating,
                              "x null", 1000 * null.communicating}});
    if (name != "file")
      rows.push_back({name + ": transfers complete", 1000 * outcome.transfer, "ms"});
    rows.push_back({name + ": time to data", 1000 * outcome.time_to_data, "ms"});
  }
  rows.push_back({"communication under phase", communicating["phase"] / communicating["drain"],
                  "x drain", 1000 * communicating["drain"], 0.9});
  return rows;
}

}  // namespace jitstager::apps
