#include "stager/run/maintenance.hpp"

#include "formats/files/stored_step.hpp"
#include "formats/posix/error.hpp"
#include "stager/control/transforms.hpp"

namespace jitstager::stager {
namespace {

/// Steps that have gone meanwhile, or are yet to be stored, are passed over.
PartFiles::Steps look_up(const MaintenanceJob& maintenance, const Launch& launch,
                         const RunState& run_state) {
  wire::ByStep<wire::Location> stored = run_state.stored_steps();
  std::map<std::string, std::vector<uint64_t>> chosen = maintenance.steps;
  for (const auto& [stream, steps_named] : maintenance.steps) {
    if (maintenance.kind != MaintenanceJob::Kind::trim) break;
    // Bonds go with their atoms, unless they are a stream of the simulation's own.
    const std::string bonds = bonds_stream(stream);
    const bool has_bonds = std::ranges::count(run_state.streams(), bonds) == 0;
    for (auto step = stored[stream].begin();
         chosen[stream].size() + launch.keep_last < stored[stream].size(); ++step) {
      chosen[stream].push_back(step->first);
      if (has_bonds) chosen[bonds].push_back(step->first);
    }
  }
  PartFiles::Steps found;
  for (const auto& [stream, steps] : chosen) {
    for (const uint64_t step : steps) {
      if (const auto journalled = run_state.find_journalled(stream, step))
        found.push_back({stream, step, journalled->timestep});
      if (!stored[stream].contains(step)) continue;
      const wire::Location& location = stored[stream][step];
      if (location.offset && maintenance.kind == MaintenanceJob::Kind::remove)
        throw UsageError(
            "steps cannot be removed from a pack; export those to keep, and remove the whole run");
      if (location.offset) continue;
      try {
        found.push_back(
            files::read_step_header(location, stream, step, files::no_datasets).summary);
      } catch (const Error&) {
        // A damaged step can go too. The next sweep finds its parts.
        found.push_back({stream, step});
      }
    }
  }
  return found;
}

}  // namespace

JITSTAGER_DEFINE_JSON(MaintenanceJob, kind, steps)

Json run_maintenance(Communicator& communicator, const MaintenanceJob& maintenance,
                     const Launch& launch, RunState* run_state) {
  const PartFiles part_files{wire::RunDirectory(launch.out)};
  const PartFiles::Steps steps =
      communicator.leads() ? look_up(maintenance, launch, *run_state) : PartFiles::Steps();
  std::vector<PartCensus> censuses;
  if (maintenance.kind == MaintenanceJob::Kind::inspect) {
    censuses = part_files.inspect(communicator, steps);
  } else {
    part_files.remove(communicator, steps, [&] {
      run_state->note_removal(steps, maintenance.kind == MaintenanceJob::Kind::trim);
    });
  }
  Json found = Json::array();
  for (size_t s = 0; s < steps.size(); ++s) {
    found.push_back({{"stream", steps[s].stream}, {"step", steps[s].step}});
    if (!censuses.empty()) found.back()["parts"] = censuses[s];
  }
  return found;
}

}  // namespace jitstager::stager
