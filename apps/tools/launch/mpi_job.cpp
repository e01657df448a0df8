#include "apps/tools/launch/mpi_job.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

/// The flags that start `ranks` processes on this host, whatever else runs there.
std::vector<std::string> flags_for(MpiLauncher::Kind kind, const std::string& ranks) {
  if (kind == MpiLauncher::Kind::open_mpi)
    return {"--oversubscribe", "--bind-to", "none", "-np", ranks};
  if (kind == MpiLauncher::Kind::hydra) return {"-launcher", "fork", "-n", ranks};
  if (kind == MpiLauncher::Kind::other) return {"-n", ranks};
  const char* node = std::getenv("SLURMD_NODENAME");
  return {"--overlap", "--nodes=1", "--nodelist=" + (node != nullptr ? node : posix::host_name()),
          "--ntasks=" + ranks};
}

}  // namespace

ScratchDirectory::ScratchDirectory(const Path& parent) {
  std::string name = std::filesystem::absolute(parent) / ".jitstager-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot write in " + parent.string());
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

MpiLauncher MpiLauncher::named(const std::string& command) {
  if (command.empty()) {
    const Kind kind = JITSTAGER_WITH_OPEN_MPI ? Kind::open_mpi : Kind::hydra;
    // In a conda environment, which may have been moved, it lies beside us.
    for (const Path& program : {posix::installed_path("bin/mpiexec"), Path(JITSTAGER_MPIEXEC)}) {
      if (std::filesystem::exists(program)) return {{program}, kind};
    }
    return {{"mpiexec"}, kind};
  }
  MpiLauncher launcher{split(command, ' ')};
  std::erase(launcher.words, "");
  if (launcher.words.empty() || !posix::find_program(launcher.words[0]))
    throw UsageError("--launcher names '" + command + "', which is no program");
  const auto [ours, theirs] = posix::socket_pair("the launcher's version");
  posix::Child(
      {.arguments = {launcher.words[0], "--version"},
       .descriptors = {{STDOUT_FILENO, theirs.descriptor()}, {STDERR_FILENO, theirs.descriptor()}}})
      .wait_for(30);
  ::shutdown(theirs.descriptor(), SHUT_WR);
  const std::string version = ours.read_all();
  for (const auto& [sign, kind] :
       {std::pair("Open MPI", Kind::open_mpi), std::pair("OpenRTE", Kind::open_mpi),
        std::pair("HYDRA", Kind::hydra), std::pair("Intel(R) MPI", Kind::hydra),
        std::pair("slurm", Kind::srun)}) {
    if (launcher.kind == Kind::other && version.find(sign) != std::string::npos)
      launcher.kind = kind;
  }
  return launcher;
}

posix::Environment environment_for_mpirun() {
  posix::Environment environment = posix::current_environment();
  environment.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                      {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                      {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
                      // Bound to one core, a rank would share it with its tap's threads.
                      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                      {"PRTE_MCA_hwloc_default_binding_policy", "none"}});
  return environment;
}

posix::Command local_mpi_job(uint32_t ranks, const std::vector<std::string>& program,
                             const ScratchDirectory& scratch, const MpiLauncher& launcher) {
  posix::Command command{.environment = environment_for_mpirun(), .signal_when_orphaned = SIGTERM};
  // What a surrounding job or allocation has set would make the new job try to join it.
  const bool inside_job = command.environment.contains("OMPI_COMM_WORLD_SIZE");
  // Only a resource manager's own launcher needs to know the allocation.
  const bool keeps_allocation = ranks > 1 && (launcher.kind == MpiLauncher::Kind::srun ||
                                              launcher.kind == MpiLauncher::Kind::other);
  std::erase_if(command.environment, [=](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("PMIX_") || name.starts_with("PMI_") ||
           (name.starts_with("SLURM_") && !keeps_allocation) ||
           (inside_job && name.starts_with("OMPI_") && !name.starts_with("OMPI_ALLOW"));
  });
  command.environment.insert(
      {{"OMPI_MCA_pml", "ob1"},  // Saves 0.3 s of probing for fabrics.
       {"OMPI_MCA_btl", "self,vader"},
       {"OMPI_MCA_ess_singleton_isolated", "1"},
       // Concurrent jobs would race for a shared directory.
       {"OMPI_MCA_orte_tmpdir_base", scratch.path()},
       {"PRTE_MCA_prte_tmpdir_base", scratch.path()},
       // This stands for Open MPI 4's flag --quiet, which Open MPI 5 refuses.
       {"OMPI_MCA_orte_execute_quiet", "1"}});
  if (ranks > 1) {
    command.arguments = launcher.words;
    std::ranges::move(flags_for(launcher.kind, std::to_string(ranks)),
                      std::back_inserter(command.arguments));
  }
  command.arguments.insert(command.arguments.end(), program.begin(), program.end());
  return command;
}

ProgramOutput run_alone(const std::vector<std::string>& program,
                        const posix::Environment& variables) {
  const ScratchDirectory scratch;
  posix::Command command = local_mpi_job(1, program, scratch);
  for (const auto& [name, value] : variables) command.environment[name] = value;
  command.environment.erase("JITSTAGER_OUT");
  const posix::File nothing("/dev/null", O_RDONLY);
  const posix::File output(scratch.path() / "output", O_WRONLY | O_CREAT);
  command.descriptors = {{STDIN_FILENO, nothing.descriptor()},
                         {STDOUT_FILENO, output.descriptor()},
                         {STDERR_FILENO, output.descriptor()}};
  command.directory = scratch.path();
  const std::optional<int> status = posix::Child(command).wait_for(program_patience);
  if (!status) throw Error(fmt::format("{} did not end in {} s", program[0], program_patience));
  return {*status, posix::read_file(scratch.path() / "output")};
}

void kill_job(posix::Child& job) {
  job.signal(SIGTERM);
  // A frozen mpirun could not end its ranks, which are in process groups of their own.
  job.signal(SIGCONT);
  if (!job.wait_for(5)) job.signal(SIGKILL);
  job.wait();
}

}  // namespace jitstager::apps
