#include "apps/tools/launch/mpi_job.hpp"

#include <csignal>
#include <cstdlib>

#include "formats/posix/error.hpp"

namespace jitstager::apps {

ScratchDirectory::ScratchDirectory(const Path& parent) {
  std::string name = std::filesystem::absolute(parent) / ".jitstager-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot write in " + parent.string());
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

posix::Environment environment_for_mpirun() {
  posix::Environment environment = posix::current_environment();
  environment.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                      {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                      // Bound to one core, a rank would share it with its tap's threads.
                      {"OMPI_MCA_hwloc_base_binding_policy", "none"}});
  return environment;
}

posix::Command local_mpi_job(uint32_t ranks, const std::vector<std::string>& program,
                             const ScratchDirectory& scratch, const MpiLauncher& launcher) {
  posix::Command command{.environment = environment_for_mpirun(), .signal_when_orphaned = SIGTERM};
  // What a surrounding job or allocation has set would make the new job try to join it.
  const bool inside_job = command.environment.contains("OMPI_COMM_WORLD_SIZE");
  std::erase_if(command.environment, [inside_job](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("PMIX_") || name.starts_with("PMI_") || name.starts_with("SLURM_") ||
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
  if (ranks > 1 && launcher.kind == MpiLauncher::Kind::open_mpi) {
    command.arguments = {launcher.program,     "--oversubscribe", "--bind-to", "none", "-np",
                         std::to_string(ranks)};
  } else if (ranks > 1) {
    command.arguments = {launcher.program, "-launcher", "fork", "-n", std::to_string(ranks)};
  }
  command.arguments.insert(command.arguments.end(), program.begin(), program.end());
  return command;
}

void kill_job(posix::Child& job) {
  job.signal(SIGTERM);
  // A frozen mpirun could not end its ranks, which are in process groups of their own.
  job.signal(SIGCONT);
  if (!job.wait_for(5)) job.signal(SIGKILL);
  job.wait();
}

}  // namespace jitstager::apps
