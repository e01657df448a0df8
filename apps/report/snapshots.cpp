// What the page shows of the steps' contents. However large the run is, only a bounded sample is
// read and shown.
#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "apps/report/report.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr size_t max_snapshots = 40;
constexpr uint64_t max_points = 3000;
/// A larger step is read in this many stretches, evenly spaced.
constexpr uint64_t max_stretches = 200;
constexpr uint64_t stretch_rows = 1000;
constexpr size_t max_bins = 64;

std::vector<files::Rows> stretches_of(uint64_t rows) {
  if (rows <= max_stretches * stretch_rows) return {{0, rows}};
  std::vector<files::Rows> stretches(max_stretches);
  for (uint64_t s = 0; s < max_stretches; ++s)
    stretches[s] = {rows * s / max_stretches, rows * s / max_stretches + stretch_rows};
  return stretches;
}

std::optional<size_t> find_axis(const wire::Schema& schema, const std::string& axis) {
  for (size_t c = 0; c < schema.size(); ++c) {
    if (schema[c].name == axis || schema[c].openpmd_name == "position/" + axis) return c;
  }
  return std::nullopt;
}

/// Rows are picked by the golden ratio, since a fixed stride would draw stripes on a lattice.
Json sample_of(const wire::Table& table, size_t column) {
  Json values = Json::array();
  for (uint64_t p = 0; p < std::min(table.rows, max_points); ++p) {
    const double place = std::fmod(static_cast<double>(p) * (std::numbers::phi - 1), 1);
    const uint64_t row = table.rows <= max_points
                             ? p
                             : static_cast<uint64_t>(place * static_cast<double>(table.rows));
    values.push_back(
        std::strtod(fmt::format("{:.6g}", table.number(column, row)).c_str(), nullptr));
  }
  return values;
}

/// The coordinates, and for a colour the last other real column, which is a FIELD if there is one.
Json picture_of(const wire::Location& location, const files::StepHeader& header) {
  std::map<size_t, std::string> axes;
  for (const char* axis : {"x", "y", "z"}) {
    if (const auto column = find_axis(header.schema, axis)) axes[*column] = axis;
  }
  if (axes.size() < 2) return nullptr;
  const wire::Table table =
      read_step_rows(location, header, stretches_of(header.summary.records_out));
  Json picture;
  for (size_t c = 0; c < table.schema.size(); ++c) {
    if (axes.contains(c)) {
      picture["axes"][axes[c]] = sample_of(table, c);
    } else if (is_float(table.schema[c].type)) {
      picture["colour"] = {{"name", table.schema[c].name}, {"values", sample_of(table, c)}};
    }
  }
  return picture;
}

bool is_of_histogram(const std::string& path) {
  return !path.starts_with("index/") && path.find("/blocks/") == std::string::npos &&
         (path.ends_with("/edges") || path.ends_with("/edges_0") || path.ends_with("/counts"));
}

Json histograms_of(const files::StepHeader& header) {
  Json all = Json::object();
  for (const files::Dataset& dataset : header.auxiliary) {
    const std::string name = Path(dataset.path).parent_path();
    const files::Dataset* counted = header.find(name + "/counts");
    if (counted == nullptr || counted == &dataset || counted->shape.size() != 1) continue;
    const auto edges = dataset.values<double>();
    if (std::isnan(edges.at(0))) continue;  // The step had no values to give a range.
    const auto counts = counted->values<uint64_t>();
    const size_t group = (counts.size() + max_bins - 1) / max_bins;
    Json& bins = all[name] = Json::array();
    for (size_t b = 0; b < counts.size(); b += group) {
      const size_t end = std::min(b + group, counts.size());
      bins.push_back({edges.at(b), edges.at(end), std::reduce(&counts[b], counts.data() + end)});
    }
  }
  return all;
}

}  // namespace

Json snapshots_of(const ReportedRun& run, const std::string& stream) {
  std::vector<const files::StepSummary*> steps = run.steps_of(stream);
  std::erase_if(steps, [](const files::StepSummary* step) { return !step->has_file(); });
  const size_t count = std::min(steps.size(), max_snapshots);
  Json snapshots = Json::array();
  for (size_t s = 0; s < count; ++s) {
    const files::StepSummary& step =
        *steps[s * (steps.size() - 1) / std::max<size_t>(count - 1, 1)];
    try {
      const wire::Location& location = run.stored.location_of(step);
      const files::StepHeader header =
          files::read_step_header(location, stream, step.step, is_of_histogram);
      snapshots.push_back(
          {{"step", step.step},
           {"timestep", step.timestep},
           {"records", step.records_out},
           {"box",
            header.info.box.shape == wire::Box::Shape::none ? Json() : Json(header.info.box)},
           {"picture", picture_of(location, header)},
           {"histograms", histograms_of(header)}});
    } catch (const Error& error) {
      warn(fmt::format("step {} of '{}' is left out of the pictures: {}", step.step, stream,
                       error.what()));
    }
  }
  return snapshots;
}

}  // namespace jitstager::apps
