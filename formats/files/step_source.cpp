#include "formats/files/step_source.hpp"

#include <algorithm>
#include <set>

#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/pipe_set.hpp"
#include "formats/files/file_series.hpp"
#include "formats/files/openpmd/series_reader.hpp"
#include "formats/files/own_steps.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

/// One frame from each rank's file, joined.
class JoinedRanks : public StepSource {
 public:
  JoinedRanks(const RankFiles& files, const ReadOptions& options)
      : files_(files), options_(options) {
    options_.pipes = std::make_shared<PipeSet>(files);
    for (const Path& file : files) ranks_.push_back(open_dump(file, options_));
  }

  std::optional<InputStep> next() override {
    std::vector<InputStep> parts;
    std::optional<Path> ended;
    for (size_t r = 0; r < ranks_.size(); ++r) {
      std::optional<InputStep> part = ranks_[r]->next();
      if (!part) ended = files_[r];
      if (!part) continue;
      if (!parts.empty() && (part->info.timestep != parts[0].info.timestep ||
                             column_names(part->schema) != column_names(parts[0].schema))) {
        throw Error(files_[r].string() + " does not have the timestep and columns that " +
                    files_[0].string() + " has at timestep " +
                    std::to_string(parts[0].info.timestep));
      }
      parts.push_back(std::move(*part));
    }
    if (ended && !parts.empty()) {
      options_.warn("timestep " + std::to_string(parts[0].info.timestep) +
                    " is incomplete and is left out: " + ended->string() + " ends before it");
    }
    if (ended) return std::nullopt;
    // An empty file cannot show that a column holds text, so use the schema of the fullest one.
    InputStep whole = *std::ranges::max_element(parts, {}, &InputStep::rows);
    whole.rows = 0;
    whole.address.reset();
    whole.load_lazily = nullptr;
    for (const InputStep& part : parts) {
      whole.rows += part.rows;
      whole.may_be_cut |= part.may_be_cut;
    }
    whole.load = [parts, schema = whole.schema]() -> std::optional<StepData> {
      StepData all = wire::Table::allocate(schema, 0);
      for (const InputStep& part : parts) {
        std::optional<StepData> data = part.load();
        if (!data) return std::nullopt;
        if (part.rows == 0) continue;
        if (part.schema != schema) throw Error("the ranks' files disagree on a column's type");
        all.append(std::move(*data));
      }
      all.tables = {all.records()};
      return all;
    };
    return whole;
  }

 private:
  RankFiles files_;
  ReadOptions options_;
  std::vector<std::unique_ptr<StepSource>> ranks_;
};

/// Dumps one after another, each opened only when its turn comes.
class DumpSeries : public StepSource {
 public:
  DumpSeries(std::vector<RankFiles> series, ReadOptions options)
      : series_(std::move(series)), options_(std::move(options)) {}

  std::optional<InputStep> next() override {
    while (true) {
      if (std::optional<InputStep> step = current_ ? current_->next() : std::nullopt) {
        step->index = steps_++;
        // LAMMPS writes ITEM: UNITS only into the first file of a series.
        if (step->info.units.empty()) step->info.units = units_;
        units_ = step->info.units;
        return step;
      }
      if (opened_ == series_.size()) return std::nullopt;
      const RankFiles& files = series_[opened_++];
      if (files.size() != series_.front().size()) {
        options_.warn(files[0].string() + " is one of " + std::to_string(files.size()) +
                      " ranks' files, where the first frame had " +
                      std::to_string(series_.front().size()));
      }
      options_.first_frame = steps_;
      current_ = files.size() == 1 ? open_dump(files[0], options_)
                                   : std::make_unique<JoinedRanks>(files, options_);
    }
  }

 private:
  std::vector<RankFiles> series_;
  ReadOptions options_;
  size_t opened_ = 0;
  std::unique_ptr<StepSource> current_;
  uint64_t steps_ = 0;
  std::string units_;
};

class OneAfterAnother : public StepSource {
 public:
  std::optional<InputStep> next() override {
    for (; current_ < sources.size(); sources[current_++].reset()) {
      if (std::optional<InputStep> step = sources[current_]->next()) return step;
    }
    return std::nullopt;
  }

  std::vector<std::string> streams() const override {
    std::set<std::string> all;
    for (size_t s = current_; s < sources.size(); ++s) {
      for (const std::string& stream : sources[s]->streams()) all.insert(stream);
    }
    return {all.begin(), all.end()};
  }

  std::vector<std::unique_ptr<StepSource>> sources;

 private:
  size_t current_ = 0;
};

}  // namespace

std::vector<size_t> given_columns(const wire::Schema& schema) {
  std::vector<size_t> given;
  for (size_t c = 0; c < schema.size(); ++c) {
    if (!schema[c].implied) given.push_back(c);
  }
  return given;
}

std::unique_ptr<StepSource> open_steps(const std::vector<std::string>& names,
                                       const ReadOptions& options) {
  std::vector<RankFiles> dumps;
  std::vector<Path> series;
  auto stored = std::make_unique<OneAfterAnother>();
  const auto end_series = [&] {
    if (!series.empty())
      stored->sources.push_back(open_openpmd(std::exchange(series, {}), options));
  };
  for (RankFiles& files : expand_series(names)) {
    if (files[0].extension() == ".pack")
      throw UsageError(files[0].string() + " is a run's pack; name the directory that holds it");
    if (!std::filesystem::is_directory(files[0]) && !is_hdf5(files[0])) {
      dumps.push_back(std::move(files));
      continue;
    }
    for (const Path& path : files) {
      const bool is_directory = std::filesystem::is_directory(path) && !is_bp(path);
      if (is_directory ? is_run(path) : is_own_file(path)) {
        end_series();
        stored->sources.push_back(is_directory ? open_run(path) : open_own_file(path));
        continue;
      }
      for (const Path& file : is_directory ? find_series(path) : std::vector{path}) {
        if (!series.empty() && is_bp(series.front()) != is_bp(file)) end_series();
        series.push_back(file);
      }
    }
  }
  end_series();
  if (!dumps.empty() && !stored->sources.empty())
    throw UsageError("give either dumps or HDF5 files, not both");
  if (options.follow && dumps.size() != 1) {
    throw UsageError("--follow needs a single dump, or one for each rank");
  }
  if (dumps.empty()) return stored;
  return std::make_unique<DumpSeries>(std::move(dumps), options);
}

}  // namespace jitstager::files
