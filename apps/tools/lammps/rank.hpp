// Starts one rank of LAMMPS, with the rewritten script and the reader of its dump, if it has them.
#pragma once

#include "formats/posix/process.hpp"
#include "formats/wire/messages/typed_message.hpp"

namespace jitstager::apps {

/// The rewritten script is in no directory. Each rank's LAMMPS inherits its files, and the
/// directory for dumps, as descriptors, and opens them by these paths.
std::string inherited_script(size_t index);
std::string inherited_dump_directory();

/// Reads the binary dump of one rank, and gives it to a tap.
struct ReadDumps {
  std::string directory;  ///< It gets a directory for each stream.
  /// The size of each replica, under `-partition`. Empty for a run that has only one.
  std::vector<uint32_t> partitions;
  std::vector<std::string> columns;  ///< Those that are warned of if a step lacks them.
  std::vector<std::string> elements;
  /// Each run starts with a frame of its own, which may repeat the last run's last timestep.
  bool skips_repeats = false;
};

struct StartLammps {
  std::vector<std::string> arguments;  ///< The first is the program's path.
  posix::Environment variables;
  std::vector<std::string> scripts;
  std::optional<ReadDumps> dumps;
};

JITSTAGER_DECLARE_JSON(ReadDumps);
JITSTAGER_DECLARE_JSON(StartLammps);

/// This process's place in the job, from the variables that its launcher has set.
struct JobRank {
  uint32_t rank = 0;
  uint32_t ranks = 1;
};
JobRank own_job_rank();

/// The stream of one rank, and its place among that stream's ranks.
std::pair<std::string, JobRank> stream_of(const ReadDumps& dumps, JobRank in_job);

/// Becomes LAMMPS, so that the end of no process of ours can end it. With `waits_for_reader` it
/// runs LAMMPS as a child and returns its status: Slurm kills what a task has left running.
int start_lammps(const StartLammps& start, bool waits_for_reader);

/// Waits until the readers of a job that has ended have given all its frames to their taps.
void wait_for_readers(const ReadDumps& dumps);

/// The body of the reader's process. It ends after SIGTERM, once it has read every frame.
int read_dumps(const ReadDumps& dumps);

}  // namespace jitstager::apps
