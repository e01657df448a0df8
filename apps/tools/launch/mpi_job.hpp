// Starts programs as MPI jobs on this host, even as root or with more ranks than cores.
#pragma once

#include "formats/posix/process.hpp"

namespace jitstager::apps {

/// A directory that is removed, with its contents, when this is destroyed.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(const Path& parent = std::filesystem::temp_directory_path());
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// Our environment, changed so that an mpirun in it works as root and with more ranks than cores.
/// The user's own settings stand.
posix::Environment environment_for_mpirun();

/// A program that starts MPI jobs. Each kind takes other flags.
struct MpiLauncher {
  /// Hydra is the launcher of MPICH, and of Intel MPI and MVAPICH. Any other gets the standard's
  /// -n.
  enum class Kind : uint8_t { open_mpi, hydra, srun, other };

  /// `command` is the text of --launcher: a program, and any flags of the user's. If that is empty,
  /// it is the launcher of the MPI that we were built with. Throws UsageError.
  static MpiLauncher named(const std::string& command = "");

  std::vector<std::string> words;
  Kind kind = Kind::other;
};

/// `ranks` copies of a program, as a job of their own that talks only through shared memory.
/// `scratch` holds the job's files.
posix::Command local_mpi_job(uint32_t ranks, const std::vector<std::string>& program,
                             const ScratchDirectory& scratch,
                             const MpiLauncher& launcher = MpiLauncher::named());

/// The seconds that run_alone() waits.
constexpr double program_patience = 120;

struct ProgramOutput {
  int status = 0;
  std::string text;  ///< Its standard output and errors.
};

/// Runs a program as a job of one rank that no run of ours can see. Throws Error after two minutes.
ProgramOutput run_alone(const std::vector<std::string>& program,
                        const posix::Environment& variables = {});

/// Ends such a job, frozen or not. mpirun first gets a few seconds to end its ranks.
void kill_job(posix::Child& job);

}  // namespace jitstager::apps
