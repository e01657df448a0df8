#include "stager/control/transforms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::stager {
namespace {

using Words = std::vector<std::string>;

constexpr size_t max_bins = 1 << 20;
/// A stager holds at least one whole block, which in three dimensions then takes 128 MiB.
constexpr int64_t max_coarsening = 256;
/// Each step that waits for a trigger keeps its metadata in stager 0, and may keep a mapping in its
/// tap.
constexpr uint32_t max_before = 10000;
constexpr int64_t max_grid_pieces = 1 << 16;

std::optional<double> finite(const std::string& text) {
  const std::optional<double> number = to_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

BondRange parse_bonds(const Words& words) {
  const auto least = words.size() == 1 ? 0.0 : finite(words.front());
  const auto cutoff = finite(words.back());
  if (words.size() > 2 || !least || !cutoff || *least < 0 || *cutoff <= *least ||
      !std::isnormal(*cutoff * *cutoff)) {
    throw UsageError("--bonds takes two distances, the smaller first, as in --bonds 0.5,1.5");
  }
  return {*least, *cutoff};
}

std::optional<double> parse_cutoff(const std::string& text) {
  const std::optional<double> cutoff = finite(text);
  return cutoff && *cutoff > 0 && std::isnormal(*cutoff * *cutoff) ? cutoff : std::nullopt;
}

Rdf parse_rdf(const std::string& text) {
  const Words words = split(text, ':');
  const std::optional<double> cutoff = words.size() == 2 ? parse_cutoff(words[0]) : std::nullopt;
  const size_t bins = cutoff ? to_number<size_t>(words[1]).value_or(0) : 0;
  if (bins == 0 || bins > max_bins) {
    throw UsageError(
        fmt::format("--rdf takes a distance and from 1 to {} bins, as in --rdf 2.5:100", max_bins));
  }
  return {*cutoff, static_cast<uint32_t>(bins)};
}

Binning::Axis parse_axis(const std::string& word) {
  const Words sides = split(word, '=');
  const Words numbers = split(sides.back(), ':');
  Binning::Axis axis{sides.front(), to_number<size_t>(numbers.back()).value_or(0)};
  if (numbers.size() == 3 && finite(numbers[0]) && finite(numbers[1]))
    axis.range = {*finite(numbers[0]), *finite(numbers[1])};
  const double width = axis.range ? axis.range->second - axis.range->first : 0;
  if (sides.size() != 2 || axis.column.empty() || axis.bins == 0 || axis.bins > max_bins ||
      (numbers.size() != 1 && (width <= 0 || std::isinf(width)))) {
    throw UsageError(fmt::format(
        "'{}' is not of the form COLUMN=BINS or COLUMN=LO:HI:BINS, with LO below HI and from 1 to "
        "{} bins",
        word, max_bins));
  }
  return axis;
}

void add_binning(const std::string& text, bool has_mean, std::vector<Binning>& binnings) {
  const Words words = split(text, ',');
  const size_t axes = words.size() - (has_mean ? 1 : 0);
  if (axes < 1 || axes > 2) {
    throw UsageError(has_mean ? "--binned-mean takes a column and one or two axes, as in c_pe,x=50"
                              : "--histogram takes one or two axes, as in x=0:10:50,y=20");
  }
  Binning binning;
  for (size_t w = words.size() - axes; w < words.size(); ++w)
    binning.axes.push_back(parse_axis(words[w]));
  if (axes == 2 && binning.axes[0].bins * binning.axes[1].bins > max_bins)
    throw UsageError(fmt::format("'{}' has more than the limit of {} bins", text, max_bins));
  auto same = std::ranges::find(binnings, binning.axes, &Binning::axes);
  if (same == binnings.end()) same = binnings.insert(same, binning);
  if (has_mean && std::ranges::count(same->means, words[0]) == 0) same->means.push_back(words[0]);
}

Partition parse_partition(const Words& words) {
  if (words.size() == 1 && words[0].find('=') == std::string::npos) return {words[0]};
  Partition partition;
  for (const std::string& word : words) {
    const Words sides = split(word, '=');
    const int64_t cells = to_number<int64_t>(sides.back()).value_or(0);
    if (sides.size() != 2 || (sides[0] != "x" && sides[0] != "y" && sides[0] != "z") || cells < 1) {
      throw UsageError(
          "--partition takes slabs as in x=4, a grid as in x=4,y=2, or an integer column");
    }
    partition.cells.at(sides[0][0] - 'x') = std::min(cells, max_grid_pieces + 1);
  }
  if (partition.cells[0] * partition.cells[1] * partition.cells[2] > max_grid_pieces)
    throw UsageError(fmt::format("--partition can make at most {} grid cells", max_grid_pieces));
  return partition;
}

/// Keeps the first misfit between the columns of a step and what its transforms need.
class Checker {
 public:
  explicit Checker(wire::Schema schema) : schema_(std::move(schema)) {}

  bool has(const std::string& name) const { return find_column(schema_, name).has_value(); }

  const Misfit& misfit() const { return misfit_; }
  void note(Misfit misfit) {
    if (misfit_.empty()) misfit_ = std::move(misfit);
  }

  std::optional<wire::Type> need(const char* option, const std::string& name) {
    if (const auto column = find_column(schema_, name)) return schema_[*column].type;
    note(fmt::format("--{} needs '{}', which is no stored column. {}", option, name,
                     wire::suggest(name, column_names(schema_))));
    return std::nullopt;
  }
  void need_number(const char* option, const std::string& name) {
    if (need(option, name) == wire::Type::text)
      note(fmt::format("--{} needs numbers, and '{}' is text", option, name));
  }
  /// The column z may be absent, as it is in two dimensions.
  void need_positions(const char* option) {
    need_number(option, "x");
    need_number(option, "y");
    if (has("z")) need_number(option, "z");
  }
  /// For the transforms that look for neighbours.
  void need_atoms(const char* option) {
    need_positions(option);
    if (!has(ghost_column)) return;
    note(fmt::format(
        "--{} would take the repeats of --overlap for atoms; keep '!ghost', and leave that "
        "column out with --fields",
        option));
  }
  void add(const char* option, const wire::Column& column) {
    if (has(column.name)) {
      note(fmt::format(
          "--{} makes a column '{}', and the records have one; leave that out with --fields",
          option, column.name));
    }
    schema_.push_back(column);
  }

 private:
  wire::Schema schema_;
  Misfit misfit_;
};

}  // namespace

Misfit not_whole_numbers(const std::string& column) {
  return fmt::format(
      "--partition needs an integer or other whole numbers, which '{}' is not; slabs are given as "
      "in x=4",
      column);
}

Transforms::Transforms(const TransformOptions& options) {
  const auto given = [&options](const char* name) {
    return options.contains(name) ? options.at(name) : Words();
  };
  const auto listed = [&given](const char* name) {
    return given(name).empty() ? Words() : split(fmt::to_string(fmt::join(given(name), ",")), ',');
  };
  if (options.contains("bonds")) bonds = parse_bonds(listed("bonds"));
  if (options.contains("rdf")) rdf = parse_rdf(given("rdf").back());
  if (options.contains("clusters")) {
    cluster_cutoff = parse_cutoff(given("clusters").back());
    if (!cluster_cutoff) throw UsageError("--clusters takes a distance, as in --clusters 1.5");
  }
  for (const std::string& text : given("histogram")) add_binning(text, false, binnings);
  for (const std::string& text : given("binned-mean")) add_binning(text, true, binnings);
  for (const std::string& key : listed("sort-by"))
    sort.push_back({key.substr(key.starts_with('-') ? 1 : 0), key.starts_with('-')});
  if (options.contains("partition")) partition = parse_partition(listed("partition"));
  if (options.contains("overlap")) {
    const double overlap = finite(given("overlap").back()).value_or(-1);
    if (overlap < 0) throw UsageError("--overlap takes a distance");
    if (!partition || !partition->key.empty())
      throw UsageError("--overlap goes with a --partition into slabs or grid cells");
    partition->overlap = overlap;
  }
  for (const std::string& column : listed("index")) {
    if (std::ranges::count(index, column) == 0) index.push_back(column);
  }
}

Misfit Transforms::misfit(wire::Schema schema) const {
  Checker columns(std::move(schema));
  if (bonds) {
    columns.need_atoms("bonds");
    columns.need("bonds", "id");
    columns.add("bonds", {coordination_column, wire::Type::i32});
  }
  if (rdf) columns.need_atoms("rdf");
  if (cluster_cutoff) {
    columns.need_atoms("clusters");
    columns.need_number("clusters", "id");
    columns.add("clusters", {cluster_column, wire::Type::i64});
  }
  for (const Binning& binning : binnings) {
    for (const Binning::Axis& axis : binning.axes)
      columns.need_number(binning.means.empty() ? "histogram" : "binned-mean", axis.column);
    for (const std::string& column : binning.means) columns.need_number("binned-mean", column);
  }
  for (const SortKey& key : sort) {
    const bool is_curve = (key.name == "hilbert" || key.name == "morton") && !columns.has(key.name);
    if (is_curve) {
      columns.need_positions("sort-by");
    } else {
      columns.need("sort-by", key.name);
    }
  }
  if (partition && !partition->key.empty()) {
    columns.need_number("partition", partition->key);
    // Any other column of reals may hold whole numbers, which only its values can show.
    if (partition->key == "x" || partition->key == "y" || partition->key == "z") {
      if (const auto type = columns.need("partition", partition->key); type && is_float(*type))
        columns.note(not_whole_numbers(partition->key));
    }
  }
  for (size_t axis = 0; partition && axis < 3; ++axis) {
    if (partition->cells[axis] > 1) columns.need_number("partition", std::string(1, "xyz"[axis]));
  }
  if (partition && partition->overlap > 0) columns.add("overlap", {ghost_column, wire::Type::u8});
  for (const std::string& column : index) columns.need_number("index", column);
  return columns.misfit();
}

std::vector<wire::Operator> changed(std::vector<wire::Operator> arrays,
                                    const std::vector<wire::Operator>& changes) {
  for (const wire::Operator& change : changes) {
    auto op = std::ranges::find(arrays, change.array, &wire::Operator::array);
    if (op == arrays.end()) op = arrays.insert(op, {.array = change.array});
    if (!change.file.empty()) {
      op->source = change.source;
      op->file = change.source.empty() ? "" : change.file;
      op->parameters.clear();
    }
    for (const auto& [name, value] : change.parameters) op->parameters[name] = value;
    if (op->source.empty() && !op->parameters.empty())
      throw UsageError(fmt::format("'{}' has no snippet, and so no PARAM to set", change.array));
    if (!change.region.empty()) op->region = change.region == "all" ? "" : change.region;
    if (!change.tags.empty()) op->tags = change.tags == Words{"none"} ? Words() : change.tags;
    op->transforms = changed(op->transforms, change.transforms);
    if (!op->is_given() && op->region.empty()) arrays.erase(op);
  }
  return arrays;
}

std::map<std::string, std::string> changed(std::map<std::string, std::string> selection,
                                           const std::map<std::string, std::string>& changes) {
  for (const auto& [option, value] : changes) {
    if (value.empty()) continue;
    selection[option] = value;
    if (value == "none" || (option == "skip-empty" && value == "false")) {
      selection.erase(option);
    } else if (option == "before" || option == "after") {
      const uint32_t most = option == "before" ? max_before : UINT32_MAX;
      if (to_number<uint64_t>(value).value_or(UINT64_MAX) > most)
        throw UsageError(fmt::format("--{} takes a number of steps from 0 to {}", option, most));
    }
  }
  return selection;
}

int64_t coarsening_of(const wire::Operator& array) {
  if (!array.transforms.contains("coarsen")) return 1;
  const int64_t factor = to_number<int64_t>(array.transforms.at("coarsen").back()).value_or(0);
  if (factor < 1 || factor > max_coarsening) {
    throw UsageError(fmt::format(
        "--coarsen takes a number of cells from 1 to {}, as in --coarsen 4 or --coarsen rho=4",
        max_coarsening));
  }
  return factor;
}

TransformOptions changed(TransformOptions options, const TransformOptions& changes) {
  for (const auto& [name, values] : changes) {
    options[name] = values;
    if (values != Words{"none"}) continue;
    options.erase(name);
    if (name == "partition") options.erase("overlap");
  }
  return options;
}

}  // namespace jitstager::stager
