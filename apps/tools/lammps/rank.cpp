#include "apps/tools/lammps/rank.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "formats/posix/console.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

/// Well above what a launcher leaves open, and below the usual limit of 1,024 with all scripts.
constexpr int dump_descriptor = 700;
constexpr int first_script_descriptor = 701;

Path readers_lock(const ReadDumps& dumps) { return Path(dumps.directory) / "readers.lock"; }

void inherit(const posix::File& file, int descriptor) {
  if (::dup2(file.descriptor(), descriptor) < 0) throw_errno("cannot pass on " + file.name());
}

/// Returns once the reader watches its directory.
std::unique_ptr<posix::Child> start_reader(const ReadDumps& dumps) {
  const Path directory = Path(dumps.directory) / stream_of(dumps, own_job_rank()).first;
  std::filesystem::create_directories(directory);
  // The reader keeps this open, and so holds the lock for as long as it lives.
  const posix::File lock(readers_lock(dumps), O_RDWR | O_CREAT);
  try_lock(lock, posix::LockKind::shared);
  auto [ours, theirs] = posix::socket_pair("the reader of the dump");
  auto reader = std::make_unique<posix::Child>(posix::Command{
      .arguments = {posix::installed_path("libexec/jitstager-lammps-rank")},
      .descriptors = {{STDIN_FILENO, theirs.descriptor()}, {dump_descriptor, lock.descriptor()}},
      .signal_when_orphaned = SIGTERM});
  theirs = {};
  posix::send_message(ours, wire::to_message(dumps));
  if (!posix::receive_message(ours, 1, HUGE_VAL)) throw Error("the dump's reader did not start");
  inherit(posix::File(directory, O_RDONLY | O_DIRECTORY), dump_descriptor);
  return reader;
}

}  // namespace

JITSTAGER_DEFINE_JSON(ReadDumps, directory, partitions, columns, elements, skips_repeats)
JITSTAGER_DEFINE_JSON(StartLammps, arguments, variables, scripts, dumps)

std::string inherited_script(size_t index) {
  return fmt::format("/proc/self/fd/{}", first_script_descriptor + index);
}

std::string inherited_dump_directory() { return fmt::format("/proc/self/fd/{}", dump_descriptor); }

JobRank own_job_rank() {
  posix::Environment environment = posix::current_environment();
  for (const auto& [rank_name, size_name] :
       {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        std::pair("PMI_RANK", "PMI_SIZE"), std::pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")}) {
    const auto rank = to_number<uint32_t>(environment[rank_name]);
    const auto ranks = to_number<uint32_t>(environment[size_name]);
    if (rank && ranks) return {*rank, *ranks};
  }
  return {};
}

std::pair<std::string, JobRank> stream_of(const ReadDumps& dumps, JobRank in_job) {
  uint32_t rank = in_job.rank;
  for (size_t replica = 0; dumps.partitions.size() > 1 && replica < dumps.partitions.size();
       ++replica) {
    if (rank < dumps.partitions[replica])
      return {fmt::format("atoms{}", replica), {rank, dumps.partitions[replica]}};
    rank -= dumps.partitions[replica];
  }
  return {"atoms", in_job};
}

int start_lammps(const StartLammps& start, bool waits_for_reader) {
  const std::unique_ptr<posix::Child> reader = start.dumps ? start_reader(*start.dumps) : nullptr;
  for (size_t s = 0; s < start.scripts.size(); ++s) {
    const posix::File script(::memfd_create("script", MFD_CLOEXEC), "the rewritten script");
    script.write_at(0, start.scripts[s]);
    inherit(script, first_script_descriptor + static_cast<int>(s));
  }
  for (const auto& [name, value] : start.variables) ::setenv(name.c_str(), value.c_str(), 1);
  if (!reader || !waits_for_reader) posix::become(start.arguments);

  catch_interrupts();
  posix::Child lammps({.arguments = start.arguments, .signal_when_orphaned = SIGKILL});
  while (!lammps.wait_for(0.05)) {
    if (interrupted()) lammps.signal(SIGTERM);
  }
  reader->signal(SIGTERM);
  reader->wait();
  return lammps.wait();
}

void wait_for_readers(const ReadDumps& dumps) {
  while (posix::is_locked(readers_lock(dumps)) && !interrupted()) ::usleep(5000);
  std::filesystem::remove(readers_lock(dumps));
  for (const Path& stream : posix::list_directory(dumps.directory)) ::rmdir(stream.c_str());
  if (::rmdir(dumps.directory.c_str()) != 0 && errno == ENOTEMPTY) {
    warn(
        fmt::format("{} has frames that no tap has read. They are binary dumps of each rank, "
                    "which `jitstager replay` reads",
                    dumps.directory));
  }
}

}  // namespace jitstager::apps
