// What the page shows of the steps' contents. However large the run is, only a bounded sample is
// read and shown.
#include <fmt/format.h>

#include <bit>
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
constexpr size_t max_bins_of_two_axes = 32;
constexpr size_t max_colours = 6;

std::vector<files::Rows> stretches_of(uint64_t rows) {
  if (rows <= max_stretches * stretch_rows) return {{0, rows}};
  std::vector<files::Rows> stretches(max_stretches);
  for (uint64_t s = 0; s < max_stretches; ++s)
    stretches[s] = {rows * s / max_stretches, rows * s / max_stretches + stretch_rows};
  return stretches;
}

/// Rows are picked by the golden ratio, since a fixed stride would draw stripes on a lattice.
Json sample_of(const wire::Table& table, size_t column) {
  Json values = Json::array();
  for (uint64_t p = 0; p < std::min(table.rows, max_points); ++p) {
    const double place = std::fmod(static_cast<double>(p) * (std::numbers::phi - 1), 1);
    const uint64_t row = table.rows <= max_points
                             ? p
                             : static_cast<uint64_t>(place * static_cast<double>(table.rows));
    values.push_back(rounded(table.number(column, row)));
  }
  return values;
}

/// The coordinates, and the columns to colour by. The real columns come first, from the last one
/// on, which is a FIELD if there is one.
Json picture_of(const wire::Location& location, const files::StepHeader& header) {
  std::map<size_t, std::string> axes;
  for (const char* axis : {"x", "y", "z"}) {
    if (const auto column = find_axis(header.schema, axis)) axes[*column] = axis;
  }
  if (axes.size() < 2) return nullptr;
  const wire::Table table =
      read_step_rows(location, header, stretches_of(header.summary.records_out));
  Json picture = {{"colours", Json::array()}};
  for (const auto& [column, axis] : axes) picture["axes"][axis] = sample_of(table, column);
  for (const bool real : {true, false}) {
    for (size_t c = table.schema.size(); c-- > 0 && picture["colours"].size() < max_colours;) {
      const wire::Type type = table.schema[c].type;
      if (axes.contains(c) || type == wire::Type::text || is_float(type) != real) continue;
      picture["colours"].push_back(
          {{"name", table.schema[c].name}, {"values", sample_of(table, c)}});
    }
  }
  return picture;
}

bool is_first_edges(const std::string& path) {
  return path.ends_with("/edges") || path.ends_with("/edges_0");
}

bool is_binned(const std::string& path) {
  return path.starts_with("binned/") || path.starts_with("profiles/");
}

bool is_of_histogram(const std::string& path) {
  return !path.starts_with("index/") && path.find("/blocks/") == std::string::npos &&
         (is_first_edges(path) || path.ends_with("/counts") || is_binned(path));
}

Json histograms_of(const files::StepHeader& header) {
  Json all = Json::object();
  for (const files::Dataset& dataset : header.auxiliary) {
    const std::string name = Path(dataset.path).parent_path();
    const files::Dataset* counted = header.find(name + "/counts");
    if (counted == nullptr || !is_first_edges(dataset.path) || counted->shape.size() != 1) continue;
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

/// The counts or means of a group of bins, joined into few enough bins to draw. It is null if an
/// axis has no edges.
Json join_bins(const files::StepHeader& header, const files::Dataset& counted,
               const files::Dataset* averaged) {
  const std::string group = Path(counted.path).parent_path();
  const size_t most = counted.shape.size() == 1 ? max_bins : max_bins_of_two_axes;
  Json edges = Json::array();
  std::array<size_t, 2> given{1, 1};
  std::array<size_t, 2> joined{1, 1};  // How many given bins make one that is drawn.
  std::array<size_t, 2> drawn{1, 1};
  for (size_t a = 0; a < counted.shape.size(); ++a) {
    const files::Dataset* found = header.find(fmt::format("{}/edges_{}", group, a));
    const auto all = found != nullptr ? found->values<double>() : std::vector<double>();
    if (all.size() < 2 || std::isnan(all[0])) return nullptr;
    given.at(a) = counted.shape[a];
    joined.at(a) = (given[a] + most - 1) / most;
    drawn.at(a) = (given[a] + joined[a] - 1) / joined[a];
    for (size_t b = 0; b <= drawn[a]; ++b)
      edges[a].push_back(all.at(std::min(b * joined[a], given[a])));
  }
  const auto counts = counted.values<uint64_t>();
  const files::Dataset* weighted = header.find(group + "/weights");
  const auto weights = weighted != nullptr ? weighted->values<double>()
                                           : std::vector<double>(counts.begin(), counts.end());
  const auto means = averaged != nullptr ? averaged->values<double>() : std::vector<double>();
  std::vector<double> totals(drawn[0] * drawn[1]);
  std::vector<double> sums(totals.size());
  for (size_t b = 0; b < given[0] * given[1]; ++b) {
    if (weights.at(b) == 0) continue;
    const size_t to = b / given[1] / joined[0] * drawn[1] + b % given[1] / joined[1];
    totals[to] += weights[b];
    if (averaged != nullptr) sums[to] += weights[b] * means.at(b);
  }
  Json values = Json::array();
  for (size_t b = 0; b < totals.size(); ++b)
    values.push_back(rounded(averaged != nullptr ? sums[b] / totals[b] : totals[b]));
  return {{"edges", edges}, {"values", values}};
}

/// The histograms of two axes and all binned means, by their datasets' paths.
Json binned_of(const files::StepHeader& header) {
  Json all = Json::object();
  for (const files::Dataset& dataset : header.auxiliary) {
    const Path path(dataset.path);
    const files::Dataset* counted = header.find((path.parent_path() / "counts").string());
    if (!is_binned(dataset.path) || counted == nullptr) continue;
    const bool is_mean = path.filename().string().starts_with("mean");
    if (!is_mean && (counted != &dataset || counted->shape.size() != 2)) continue;
    if (Json bins = join_bins(header, *counted, is_mean ? &dataset : nullptr); !bins.is_null())
      all[dataset.path] = std::move(bins);
  }
  return all;
}

}  // namespace

std::optional<size_t> find_axis(const wire::Schema& schema, const std::string& axis) {
  for (size_t c = 0; c < schema.size(); ++c) {
    if (schema[c].name == axis || schema[c].openpmd_name == "position/" + axis) return c;
  }
  return std::nullopt;
}

Json rounded(double value) {
  if (!std::isfinite(value)) return nullptr;
  return std::strtod(fmt::format("{:.6g}", value).c_str(), nullptr);
}

std::vector<const files::StepSummary*> steps_to_show(const ReportedRun& run,
                                                     const std::string& stream) {
  std::vector<const files::StepSummary*> steps = run.steps_of(stream);
  std::erase_if(steps, [](const files::StepSummary* step) { return !step->has_file(); });
  const size_t stride = std::bit_ceil((steps.size() + max_snapshots - 1) / max_snapshots);
  std::vector<const files::StepSummary*> shown;
  for (size_t s = 0; s + stride < steps.size(); s += stride) shown.push_back(steps[s]);
  if (!steps.empty()) shown.push_back(steps.back());
  return shown;
}

Json snapshot_of(const ReportedRun& run, const files::StepSummary& step) {
  try {
    const wire::Location& location = run.stored.location_of(step);
    const files::StepHeader header =
        files::read_step_header(location, step.stream, step.step, is_of_histogram);
    return {
        {"step", step.step},
        {"timestep", step.timestep},
        {"records", step.records_out},
        {"box", header.info.box.shape == wire::Box::Shape::none ? Json() : Json(header.info.box)},
        {"picture", picture_of(location, header)},
        {"histograms", histograms_of(header)},
        {"binned", binned_of(header)}};
  } catch (const Error& error) {
    warn(fmt::format("step {} of '{}' is left out of the pictures: {}", step.step, step.stream,
                     error.what()));
    return nullptr;
  }
}

}  // namespace jitstager::apps
