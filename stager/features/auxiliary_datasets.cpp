#include "stager/features/auxiliary_datasets.hpp"

#include <fmt/format.h>

#include <utility>

#include "formats/files/side_file.hpp"
#include "formats/files/stored_profile.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/console.hpp"
#include "formats/wire/data/text.hpp"
#include "specializer/statistics.hpp"
#include "stager/transform/index.hpp"

namespace jitstager::stager {
namespace {

using files::Dataset;
using Datasets = std::vector<Dataset>;

constexpr const char* feature_set_dataset = "briefing";
constexpr const char* remembered_dataset = "remembered";
/// The largest feature set that a line of the journal takes, in bytes.
constexpr size_t max_journalled_feature_set = 4096;

/// JSON has no NaN or infinity, so those are text.
Json as_json(const std::map<std::string, double>& values) {
  Json object = Json::object();
  for (const auto& [label, value] : values)
    object[label] = std::isfinite(value) ? Json(value) : Json(fmt::to_string(value));
  return object;
}

void add_histogram(const features::Histogram& histogram, Datasets& datasets) {
  const std::string path = "histograms/" + histogram.name;
  const size_t bins = histogram.bins();
  const std::vector<double> edges =
      features::BinAxis{histogram.lo, histogram.hi, static_cast<uint32_t>(bins)}.edges();
  const std::span<const uint64_t> counts(histogram.counts);
  datasets.insert(datasets.end(), {Dataset::of<double>(path + "/edges", edges),
                                   Dataset::of(path + "/counts", counts.first(bins)),
                                   Dataset::of(path + "/outside", counts.subspan(bins))});
  if (histogram.weights.empty()) return;
  std::vector<double> sums(counts.size());
  std::ranges::transform(histogram.weights, sums.begin(), specializer::rounded);
  const std::span<const double> weights(sums);
  datasets.insert(datasets.end(), {Dataset::of(path + "/weights", weights.first(bins)),
                                   Dataset::of(path + "/outside_weights", weights.subspan(bins))});
}

void add_profile(const features::Profile& profile, Datasets& datasets) {
  files::StoredProfile stored{{},
                              std::vector<uint64_t>(profile.bins()),
                              std::vector<double>(profile.bins()),
                              std::vector<double>(profile.bins(), NAN),
                              profile.outside};
  for (const features::BinAxis& axis : profile.axes)
    stored.axes.push_back(files::StoredProfile::axis_with_edges(axis.edges()));
  for (const auto& [number, bin] : profile.filled) {
    stored.counts.at(number) = bin.count;
    stored.weights[number] = specializer::rounded(bin.weight);
    if (!std::isnan(bin.infinities))
      stored.means[number] =
          bin.infinities != 0 ? bin.infinities : specializer::share(bin.sum, bin.weight);
  }
  stored.add_to(datasets, profile.name);
}

void add_statistics(const std::string& path, const std::vector<features::Moments>& all,
                    bool is_list, Datasets& datasets) {
  using namespace specializer;
  for (const auto& [name, statistic] :
       {std::pair("min", &minimum), std::pair("max", &maximum), std::pair("mean", &mean),
        std::pair("variance", &variance)}) {
    std::vector<double> values(all.size());
    std::ranges::transform(all, values.begin(), statistic);
    datasets.push_back(Dataset::of<double>(path + name, values));
    if (!is_list) datasets.back().shape.clear();
  }
}

std::optional<features::FeatureSet> feature_set_after(const EarlierSteps::mapped_type& place,
                                                      const std::string& stream, uint64_t step) {
  if (const auto* journalled = std::get_if<JournalledStep>(&place)) {
    std::string bytes = from_hex(journalled->briefing);
    if (bytes.empty() && !journalled->side_file.empty()) {
      for (Dataset& dataset : files::read_side_file(journalled->side_file)) {
        if (dataset.path == feature_set_dataset) bytes = std::move(dataset.bytes);
      }
    }
    if (bytes.empty()) return std::nullopt;
    return from_binary(bytes).get<features::FeatureSet>();
  }
  for (const Dataset& dataset :
       files::read_step_header(std::get<wire::Location>(place), stream, step,
                               files::datasets_under(feature_set_dataset))
           .auxiliary) {
    if (dataset.path == feature_set_dataset)
      return from_binary(dataset.bytes).get<features::FeatureSet>();
  }
  return std::nullopt;
}

}  // namespace

void add_tag(const std::string& path, std::span<const features::Tag> blocks, Datasets& datasets) {
  features::Moments whole;
  std::vector<features::Moments> moments;
  std::vector<uint64_t> ranks;
  std::vector<uint64_t> first_rows{0};
  for (const features::Tag& block : blocks) {
    whole.merge(block.moments);
    moments.push_back(block.moments);
    ranks.push_back(block.rank);
    first_rows.push_back(first_rows.back() + block.rows);
  }
  add_statistics(path, {whole}, false, datasets);
  add_statistics(path + "blocks/", moments, true, datasets);
  const std::vector<uint64_t> counts = add_bitmaps(path, blocks, datasets);
  datasets.insert(datasets.end(), {Dataset::of<uint64_t>(path + "blocks/rank", ranks),
                                   Dataset::of<uint64_t>(path + "blocks/row_offsets", first_rows),
                                   Dataset::of<uint64_t>(path + "blocks/counts", counts)});
  datasets.back().shape = {blocks.size(), counts.size() / blocks.size()};
}

void attach_auxiliary(const StepMetadata& metadata, const StepFeatures& step_features,
                      files::StepHeader& header) {
  const features::FeatureSet& next = step_features.feature_set;
  if (!next.values.empty() || !next.sites.empty() || !next.steered.empty() ||
      !next.id_column.empty() || next.remembered_since || next.triggered_until) {
    Json briefing = next;
    if (next.remembered)
      header.auxiliary.push_back(
          Dataset::of_bytes(remembered_dataset, to_binary(briefing["remembered"])));
    briefing.erase("remembered");
    static const Json defaults = features::FeatureSet();
    for (const auto& [key, value] : defaults.items()) {
      if (briefing.value(key, Json()) == value) briefing.erase(key);
    }
    header.auxiliary.push_back(Dataset::of_bytes(feature_set_dataset, to_binary(briefing)));
  }
  header.summary.triggered = step_features.trigger.has_fired;
  header.summary.triggered_by_hand = step_features.is_triggered_by_hand;
  header.summary.is_quiet = step_features.is_quiet;
  header.summary.bytes_moved += step_features.bytes_moved;
  if (!metadata.feature_summary || !metadata.summary.mismatch.empty()) return;
  const features::Summary& feature_summary = *metadata.feature_summary;
  header.summary.features = as_json(step_features.features);
  header.summary.features_used = as_json(feature_summary.used);
  header.summary.features_step = feature_summary.used_step;
  header.summary.series = step_features.series;
  header.summary.alerts = step_features.alerts;
  header.summary.asks_to_stop = step_features.asks_to_stop;
  for (const features::Profile& profile : feature_summary.profiles)
    add_profile(profile, header.auxiliary);
  for (const features::Histogram& histogram : feature_summary.histograms)
    add_histogram(histogram, header.auxiliary);

  std::map<std::string, std::vector<features::Tag>> tags;
  for (const features::Tag& tag : feature_summary.tags) tags[tag.column].push_back(tag);
  const std::vector<openpmd::RecordName> names = openpmd::name_records(header.schema);
  for (const auto& [column, blocks] : tags) {
    add_tag("tags/" + names.at(find_column(header.schema, column).value()).path() + "/", blocks,
            header.auxiliary);
  }
}

bool needs_step_file(const files::StepHeader& header, bool with_profiles) {
  return std::ranges::any_of(header.auxiliary, [with_profiles](const Dataset& dataset) {
    return dataset.path != feature_set_dataset && dataset.path != remembered_dataset &&
           (with_profiles || !dataset.path.starts_with("profiles/"));
  });
}

std::vector<Dataset> take_side_datasets(files::StepHeader& header) {
  Datasets side;
  for (Dataset& dataset : std::exchange(header.auxiliary, {})) {
    if (!header.summary.only_journalled) {
      (dataset.path == remembered_dataset ? side : header.auxiliary).push_back(std::move(dataset));
    } else if (dataset.path == feature_set_dataset &&
               dataset.bytes.size() <= max_journalled_feature_set) {
      header.summary.briefing = to_hex(dataset.bytes);
    } else if (!dataset.path.starts_with("histograms/")) {
      side.push_back(std::move(dataset));
    }
  }
  return side;
}

features::RememberedUpdate recall_remembered(const std::vector<Path>& side_files) {
  const auto update_in = [](const Path& path) -> std::optional<features::RememberedUpdate> {
    for (const Dataset& dataset : files::read_side_file(path)) {
      if (dataset.path == remembered_dataset)
        return from_binary(dataset.bytes).get<features::RememberedUpdate>();
    }
    return std::nullopt;
  };
  // The files are read twice, so that only one is in memory at a time.
  size_t first = side_files.size();
  while (first > 0) {
    if (const auto update = update_in(side_files[--first]); update && update->absences) break;
  }
  features::RememberedTable table;
  for (const Path& path : std::span(side_files).subspan(first)) {
    if (const auto update = update_in(path))
      table = table.updated(*update, features::longest_absence);
  }
  return table.snapshot();
}

features::FeatureSet recall(const EarlierSteps& earlier, const std::string& stream, uint64_t step) {
  std::optional<features::FeatureSet> latest;
  std::vector<features::IdSet> ids;
  for (auto file = earlier.rbegin(); file != earlier.rend(); ++file) {
    try {
      const std::optional<features::FeatureSet> feature_set =
          feature_set_after(file->second, stream, file->first);
      if (!feature_set) break;
      if (!latest) latest = feature_set;
      if (feature_set->id_column != latest->id_column || file->first < latest->ids_since) break;
      ids.push_back(feature_set->ids);
      if (!feature_set->adds_ids || feature_set->id_column.empty()) break;
    } catch (const std::exception& error) {
      warn(fmt::format("the features and kept ids of step {} of '{}' are lost: {}", file->first,
                       stream, error.what()));
    }
  }
  features::FeatureSet feature_set = latest.value_or(features::FeatureSet{});
  if (std::exchange(feature_set.step, step) != step) {
    feature_set.values.clear();
    feature_set.sites.clear();
  }
  feature_set.ids = features::IdSet::union_of(ids);
  feature_set.adds_ids = false;
  return feature_set;
}

}  // namespace jitstager::stager
