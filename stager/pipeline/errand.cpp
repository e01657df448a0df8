#include "stager/pipeline/errand.hpp"

#include "formats/files/stored_step.hpp"
#include "formats/posix/error.hpp"
#include "stager/control/transforms.hpp"

namespace jitstager::stager {
namespace {

/// Steps that have gone meanwhile, or are yet to be stored, are passed over.
Custodian::Steps look_up(const Errand& errand, const Launch& launch, const Ledger& ledger) {
  wire::ByStep<wire::Location> stored = ledger.stored_steps();
  std::map<std::string, std::vector<uint64_t>> chosen = errand.steps;
  for (const auto& [stream, none] :
       errand.kind == Errand::Kind::trim ? errand.steps : decltype(chosen)()) {
    // Bonds go with their atoms, unless they are a stream of the simulation's own.
    const std::string bonds = bonds_stream(stream);
    const bool has_bonds = std::ranges::count(ledger.streams(), bonds) == 0;
    for (auto step = stored[stream].begin();
         chosen[stream].size() + launch.keep_last < stored[stream].size(); ++step) {
      chosen[stream].push_back(step->first);
      if (has_bonds) chosen[bonds].push_back(step->first);
    }
  }
  Custodian::Steps found;
  for (const auto& [stream, steps] : chosen) {
    for (const uint64_t step : steps) {
      if (!stored[stream].contains(step)) continue;
      const wire::Location& location = stored[stream][step];
      if (location.offset && errand.kind == Errand::Kind::remove)
        throw UsageError(
            "steps cannot be removed from a pack; export those to keep, and remove the whole run");
      if (location.offset) continue;
      try {
        found.push_back(files::read_step_header(location, stream, step, files::no_annex).summary);
      } catch (const Error&) {
        // A damaged step can go too. The next sweep finds its parts.
        found.push_back({stream, step});
      }
    }
  }
  return found;
}

}  // namespace

JITSTAGER_DEFINE_JSON(Errand, kind, steps)

Json run_errand(Team& team, const Errand& errand, const Launch& launch, Ledger* ledger) {
  const Custodian custodian{wire::RunDirectory(launch.out)};
  const Custodian::Steps steps =
      team.leads() ? look_up(errand, launch, *ledger) : Custodian::Steps();
  std::vector<PartCensus> censuses;
  if (errand.kind == Errand::Kind::inspect) {
    censuses = custodian.inspect(team, steps);
  } else {
    custodian.remove(team, steps, [&] { ledger->note_removal(steps); });
  }
  Json found = Json::array();
  for (size_t s = 0; s < steps.size(); ++s) {
    found.push_back({{"stream", steps[s].stream}, {"step", steps[s].step}});
    if (!censuses.empty()) found.back()["parts"] = censuses[s];
  }
  return found;
}

}  // namespace jitstager::stager
