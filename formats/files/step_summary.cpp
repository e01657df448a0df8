#include "formats/files/step_summary.hpp"

#include <fmt/format.h>

#include <cmath>

#include "formats/posix/console.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(Part, stager, rows)
JITSTAGER_DEFINE_JSON(Timing, blocked, queued, pulled, processed, stored, time_to_data,
                      since_interval, transformed, deliberated, stager_cpu, least_blocked,
                      mean_blocked, began)
JITSTAGER_DEFINE_JSON(StepSummary, stream, step, timestep, records_in, records_out, version,
                      parameters, placement, transport, faults, mismatch, bytes_moved, bytes_stored,
                      timing, features, features_used, features_step, kernels, seal, untransformed,
                      derived_from, spilled_as, only_streamed, arrays, compaction, parts,
                      part_directory, pack_offset, bytes_in, simulation, local_step, is_openpmd,
                      time, series, profiles, alerts, asks_to_stop, only_journalled, briefing,
                      has_side_file, triggered, triggered_by_hand, is_quiet)
JITSTAGER_DEFINE_JSON(CountedAlert, stream, text, count, first_timestep, last_timestep)
JITSTAGER_DEFINE_JSON(Gap, stream, step, timestep, reason)

void to_json(Json& encoded, const SeriesValue& value) {
  encoded =
      Json::array({value.name, std::isfinite(value.value) ? Json(value.value)
                                                          : Json(fmt::to_string(value.value))});
}

void from_json(const Json& encoded, SeriesValue& value) {
  const Json& number = encoded.at(1);
  value = {encoded.at(0),
           number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>()};
}

Json as_object(const std::vector<SeriesValue>& series) {
  Json object = Json::object();
  for (const SeriesValue& one : series) object[one.name] = Json(one).at(1);
  return object;
}

std::string CountedAlert::describe() const {
  return fmt::format("alert in {} of '{}', {}: {}", counted(count, "step"), stream,
                     count == 1
                         ? fmt::format("at timestep {}", first_timestep)
                         : fmt::format("from timestep {} to {}", first_timestep, last_timestep),
                     printable(text));
}

std::vector<std::string> AlertTally::add(const StepSummary& step) {
  std::vector<std::string> first_time;
  for (const std::string& text : step.alerts) {
    auto alert = std::ranges::find_if(alerts_, [&](const CountedAlert& known) {
      return known.stream == step.stream && known.text == text;
    });
    if (alert == alerts_.end()) {
      alert = alerts_.insert(alert, {step.stream, text, 0, step.timestep});
      first_time.push_back(text);
    }
    ++alert->count;
    alert->last_timestep = step.timestep;
  }
  return first_time;
}

Path part_name(const StepSummary& step, uint32_t stager) {
  return Path(step.part_directory) / fmt::format("{}/{}_{:06}.h5", stager, step.stream, step.step);
}

}  // namespace jitstager::files
