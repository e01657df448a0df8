#include "formats/files/export/measures.hpp"

#include <set>

#include "formats/files/export/exporters.hpp"
#include "formats/files/export/text_output.hpp"

namespace jitstager::files {
namespace {

std::string cells_of_time(const StepSummary& step) {
  return fmt::format("{},{},{}", step.step, step.timestep,
                     step.time ? fmt::to_string(*step.time) : "");
}

}  // namespace

std::vector<std::string> series_names(std::span<const StepSummary> steps) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const StepSummary& step : steps) {
    for (const SeriesValue& series : step.series) {
      if (seen.insert(series.name).second) names.push_back(series.name);
    }
  }
  return names;
}

void write_series_heading(const std::vector<std::string>& names, const posix::File& output) {
  std::string heading = "step,timestep,time";
  for (const std::string& name : names) heading.append(",").append(to_csv_cell(name));
  output.write(heading + "\n");
}

void write_series_rows(const std::vector<std::string>& names, std::span<const StepSummary> steps,
                       const posix::File& output) {
  TextOutput text(output, to_csv_cell);
  for (const StepSummary& step : steps) {
    text.put(cells_of_time(step));
    for (const std::string& name : names) {
      const auto found = std::ranges::find(step.series, name, &SeriesValue::name);
      text.put(found != step.series.end() ? fmt::format(",{}", found->value) : ",");
    }
    text.end_line();
  }
  text.flush();
}

void export_alerts(std::span<const StepSummary> steps, const posix::File& output) {
  TextOutput text(output, to_csv_cell);
  text.put("step,timestep,time,alert\n");
  for (const StepSummary& step : steps) {
    for (const std::string& alert : step.alerts) {
      text.put(fmt::format("{},{}", cells_of_time(step), to_csv_cell(alert)));
      text.end_line();
    }
  }
  text.flush();
}

void write_profile_heading(uint32_t axes, const posix::File& output) {
  output.write(fmt::format("step,timestep,bin,center,{}count,weight,mean\n",
                           axes > 1 ? "bin2,center2," : ""));
}

void write_profile_rows(uint32_t axes, const StepSummary& step, const StoredProfile& profile,
                        const posix::File& output) {
  TextOutput text(output, to_csv_cell);
  const size_t across = profile.axes.size() > 1 ? profile.axes[1].centers.size() : 1;
  for (size_t bin = 0; bin < profile.counts.size(); ++bin) {
    text.put(fmt::format("{},{},{},{},", step.step, step.timestep, bin / across,
                         profile.axes[0].centers.at(bin / across)));
    if (profile.axes.size() > 1) {
      text.put(fmt::format("{},{},", bin % across, profile.axes[1].centers[bin % across]));
    } else if (axes > 1) {
      text.put(",,");
    }
    text.put(fmt::format("{},{},{}", profile.counts[bin], profile.weights.at(bin),
                         profile.means.at(bin)));
    text.end_line();
  }
  text.flush();
}

}  // namespace jitstager::files
