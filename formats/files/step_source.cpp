#include "formats/files/step_source.hpp"

#include <algorithm>
#include <map>

#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/pipe_set.hpp"
#include "formats/files/file_series.hpp"
#include "formats/files/hdf5/openpmd_reader.hpp"
#include "formats/files/journal.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/run_directory.hpp"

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

/// Reads a run's directory in order of step, so that its streams advance together. Superseded steps
/// are left out.
class StoredSteps : public StepSource {
 public:
  StoredSteps(const Path& directory, ReadOptions options) : options_(std::move(options)) {
    const wire::RunDirectory run(directory);
    JournalContents journal = read_journal(run.journal());
    for (const auto& [stream, steps] : wire::Catalogue(run).steps()) {
      for (const auto& [step, location] : steps) {
        if (!journal.superseded[stream].contains(step)) left_[{step, stream}] = location;
      }
    }
    if (left_.empty() && !std::filesystem::exists(run.journal())) {
      throw UsageError(directory.string() +
                       " is a directory that holds no run; name its files, as in '" +
                       (directory / "*").string() + "'");
    }
  }

  std::optional<InputStep> next() override {
    if (left_.empty()) return std::nullopt;
    const auto entry = left_.extract(left_.begin());
    const auto& [step, stream] = entry.key();
    return as_input(entry.mapped(), read_step_header(entry.mapped(), stream, step, no_datasets),
                    options_);
  }

 private:
  ReadOptions options_;
  std::map<std::pair<uint64_t, std::string>, wire::Location> left_;
};

class OneAfterAnother : public StepSource {
 public:
  std::optional<InputStep> next() override {
    for (; current_ < sources.size(); sources[current_++].reset()) {
      if (std::optional<InputStep> step = sources[current_]->next()) return step;
    }
    return std::nullopt;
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
  std::vector<Path> hdf5;
  auto stored = std::make_unique<OneAfterAnother>();
  const auto end_hdf5 = [&] {
    if (!hdf5.empty()) stored->sources.push_back(open_openpmd(std::exchange(hdf5, {}), options));
  };
  for (RankFiles& files : expand_series(names)) {
    if (std::filesystem::is_regular_file(files[0] / "md.idx")) {
      throw UsageError(files[0].string() +
                       " is in ADIOS2's BP format, and openPMD is read only from HDF5; "
                       "`openpmd-pipe` converts it");
    }
    if (std::filesystem::is_directory(files[0])) {
      end_hdf5();
      stored->sources.push_back(std::make_unique<StoredSteps>(files[0], options));
    } else if (files[0].extension() == ".pack") {
      throw UsageError(files[0].string() + " is a run's pack; name the directory that holds it");
    } else if (is_hdf5(files[0])) {
      std::ranges::move(files, std::back_inserter(hdf5));
    } else {
      dumps.push_back(std::move(files));
    }
  }
  end_hdf5();
  if (!dumps.empty() && !stored->sources.empty())
    throw UsageError("give either dumps or HDF5 files, not both");
  if (options.follow && dumps.size() != 1) {
    throw UsageError("--follow needs a single dump, or one for each rank");
  }
  if (dumps.empty()) return stored;
  return std::make_unique<DumpSeries>(std::move(dumps), options);
}

}  // namespace jitstager::files
