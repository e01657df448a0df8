#include "smarttap/job_id.hpp"

#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <string>

#include "formats/wire/data/text.hpp"

namespace jitstager::tap {
namespace {

/// The names of a launcher's environment variables.
struct LauncherVariables {
  const char* processes;
  const char* job;
  const char* part_of_job;
};

constexpr std::array<LauncherVariables, 2> launchers = {
    {{"OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE", ""},
     {"SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", "SLURM_STEP_ID"}}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string job_name(uint32_t ranks) {
  if (std::string given = variable("JITSTAGER_JOB"); !given.empty()) return given;
  for (const LauncherVariables& launcher : launchers) {
    const auto processes = to_number<uint32_t>(variable(launcher.processes));
    if (!processes) continue;
    // If the launcher has started too few processes, the stream's other ranks come from other jobs.
    if (*processes < ranks || variable(launcher.job).empty()) break;
    return variable(launcher.job) + "." + variable(launcher.part_of_job);
  }
  return "";
}

}  // namespace

uint64_t job_id(uint32_t ranks) {
  const std::string name = job_name(ranks);
  return name.empty() ? 0 : XXH3_64bits(name.data(), name.size());
}

}  // namespace jitstager::tap
