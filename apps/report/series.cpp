// The values of the page's charts. In a long run, one mark stands for several steps.
#include <cmath>
#include <numeric>

#include "apps/report/report.hpp"

namespace jitstager::apps {
namespace {

constexpr size_t max_marks = 300;

using Steps = std::span<const files::StepSummary* const>;

/// Values by name, of which those that are not finite are left out.
class Samples {
 public:
  void add(const std::string& name, double value) {
    std::vector<double>& values = values_[name];
    if (std::isfinite(value)) values.push_back(value);
  }
  Json means() const {
    Json all = Json::object();
    for (const auto& [name, values] : values_) {
      const double sum = std::reduce(values.begin(), values.end());
      all[name] = values.empty() ? Json() : Json(sum / static_cast<double>(values.size()));
    }
    return all;
  }

 private:
  std::map<std::string, std::vector<double>> values_;
};

/// What one mark of the charts shows: the means of neighbouring steps, and the extremes of their
/// slowest and fastest ranks.
Json mark_of(Steps steps) {
  Samples costs;
  Samples measured;
  Samples features;
  std::map<std::string, double> placements;
  const files::StepSummary* slowest = nullptr;
  double fastest = INFINITY;
  for (const files::StepSummary* step : steps) {
    costs.add("kept",
              100 * static_cast<double>(step->records_out) / static_cast<double>(step->records_in));
    costs.add("bytes_in", step->bytes_in ? static_cast<double>(*step->bytes_in) : NAN);
    costs.add("bytes_moved", static_cast<double>(step->bytes_moved));
    costs.add("bytes_stored", static_cast<double>(step->bytes_stored));
    placements[step->placement] += 100 / static_cast<double>(steps.size());
    for (const auto& [name, value] : step->series) measured.add(name, value);
    for (const auto& [label, value] : step->features.items())
      features.add(label, value.is_number() ? value.get<double>() : NAN);
    if (!step->timing) continue;
    const Json timing = *step->timing;
    for (const auto& [name, value] : timing.items())
      costs.add(name, value.is_number() ? value.get<double>() : NAN);
    if (slowest == nullptr || step->timing->blocked > slowest->timing->blocked) slowest = step;
    if (timing["least_blocked"].is_number())
      fastest = std::min(fastest, timing["least_blocked"].get<double>());
  }
  Json mark = costs.means();
  mark.update({{"step", steps.front()->step},
               {"last_step", steps.back()->step},
               {"timestep", steps.front()->timestep},
               {"last_timestep", steps.back()->timestep},
               {"least_blocked", std::isfinite(fastest) ? Json(fastest) : Json()},
               {"placements", placements},
               {"measured", measured.means()},
               {"features", features.means()}});
  if (slowest != nullptr)
    mark.update({{"most_blocked", slowest->timing->blocked}, {"slowest_step", slowest->step}});
  return mark;
}

}  // namespace

Json series_of(Steps steps) {
  const size_t group = (steps.size() + max_marks - 1) / max_marks;
  Json series = {{"steps_per_mark", group},
                 {"step", Json::array()},
                 {"features", Json::object()},
                 {"measured", Json::object()},
                 {"placements", Json::object()}};
  for (size_t m = 0; m * group < steps.size(); ++m) {
    const Json mark = mark_of(steps.subspan(m * group, std::min(group, steps.size() - m * group)));
    for (const auto& [name, value] : mark.items()) {
      if (!value.is_object()) {
        series[name][m] = value;
        continue;
      }
      for (const auto& [label, own] : value.items()) series[name][label][m] = own;
    }
  }
  return series;
}

}  // namespace jitstager::apps
