#include "stager/control/launch.hpp"

#include <algorithm>

namespace jitstager::stager {

JITSTAGER_DEFINE_JSON(StartRelay, launch, rank, ranks)
JITSTAGER_DEFINE_JSON(Launch, out, existing, operators, histories, skip_on_mismatch, taps,
                      chooses_strategy, specializes, max_overhead, storage, layout, part_directory,
                      writing, keep_last, application, stager_memory, schedule, stores, upstream,
                      upstream_stream, compactor_without, waits_for_lost_taps, rewinds, first_steps,
                      interface, provider, first_tap_timeout, cook_time_limit, launcher_pid,
                      features_were_chosen, lammps_options, on_alert, triggered_steps)

const wire::Operator& Launch::operator_for(const std::string& stream) const {
  static const wire::Operator keep_all;
  auto found = operators.find(stream);
  if (found == operators.end()) found = operators.find("");
  return found != operators.end() ? found->second : keep_all;
}

bool Launch::has_operator() const {
  return std::ranges::any_of(operators, [](const auto& entry) { return entry.second.is_given(); });
}

}  // namespace jitstager::stager
