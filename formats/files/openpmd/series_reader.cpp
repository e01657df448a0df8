#include "formats/files/openpmd/series_reader.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <regex>

#include "formats/files/file_series.hpp"
#include "formats/files/openpmd/iteration_reader.hpp"
#include "formats/openpmd/meshes.hpp"
#include "formats/openpmd/species.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

class OpenPmdSeries : public StepSource {
 public:
  OpenPmdSeries(std::vector<Path> files, ReadOptions options)
      : files_(std::move(files)),
        options_(std::move(options)),
        reader_(is_bp(files_.front()) ? make_bp_reader() : make_hdf5_reader()) {
    find_streams();
  }

  std::vector<std::string> streams() const override { return streams_; }

  std::optional<InputStep> next() override {
    if (ready_.empty()) {
      const Current iteration = next_iteration();
      if (!iteration) return std::nullopt;
      in_file([&] { add_steps(iteration); });
    }
    InputStep step = std::move(ready_.front());
    ready_.pop_front();
    return step;
  }

 private:
  using Current = std::shared_ptr<const openpmd::Iteration>;

  struct KnownSpecies {
    std::string stream;
    wire::Schema schema;  ///< The schema that the species had most recently.
  };

  /// Runs `work`, and names the open file in any error that does not.
  template <class Work>
  auto in_file(const Work& work) const -> decltype(work()) {
    try {
      return work();
    } catch (const Error& error) {
      const std::string file = files_[opened_ - 1];
      if (std::string_view(error.what()).find(file) != std::string_view::npos) throw;
      throw Error(fmt::format("{}:{}{}", file, error.what()[0] == '/' ? "" : " ", error.what()));
    }
  }

  /// Null at the end of the last file.
  Current next_iteration() {
    while (true) {
      if (auto iteration =
              opened_ > 0 ? in_file([this] { return reader_->next(); }) : std::nullopt) {
        ++iterations_;
        return std::make_shared<openpmd::Iteration>(std::move(*iteration));
      }
      if (opened_ == files_.size()) return nullptr;
      ++opened_;
      in_file([this] { reader_->open(files_[opened_ - 1], iterations_); });
    }
  }

  void find_streams() {
    bool has_meshes = false;
    while (const Current iteration = next_iteration()) {
      has_meshes |= !iteration->meshes.empty();
      for (const auto& [name, entry] : iteration->species) {
        KnownSpecies& known = species_[name];
        const openpmd::Entry& group = entry;
        if (known.schema.empty())
          known.schema =
              in_file([&] { return openpmd::Species(group, iteration->is_beam_physics); }).schema();
        if (known.stream.empty())
          streams_.push_back(known.stream = openpmd::stream_for(name, streams_));
      }
    }
    if (iterations_ == 0)
      throw Error(files_.front().string() + " is openPMD, but has no iteration under its basePath");
    if (has_meshes) streams_.push_back(openpmd::stream_for(wire::fields_stream, streams_));
    if (streams_.empty())
      throw Error(files_.front().string() + " holds no particles and no meshes");
    opened_ = iterations_ = 0;
  }

  void add_steps(const Current& iteration) {
    for (auto& [name, known] : species_) {
      std::optional<openpmd::Species> present;
      if (iteration->species.contains(name))
        present.emplace(iteration->species.at(name), iteration->is_beam_physics);
      if (present && present->rows() == 0) present.reset();
      if (present) known.schema = present->schema();
      // The species points into the iteration, which the function must therefore keep.
      ready_.push_back(
          {known.stream, iterations_ - 1, iteration->info, known.schema,
           present ? present->rows() : 0,
           [this, iteration, present, schema = known.schema]() -> std::optional<StepData> {
             return present ? load(*present) : wire::Table::allocate(schema, 0);
           }});
    }
    if (streams_.size() == species_.size()) return;
    const std::vector<openpmd::MeshComponent> components = components_of(*iteration, options_.warn);
    InputStep& step =
        ready_.emplace_back(InputStep{streams_.back(), iterations_ - 1, iteration->info});
    for (const openpmd::MeshComponent& component : components)
      step.arrays.push_back(component.array);
    step.load = [this, iteration, components] { return std::optional(load(components)); };
  }

  wire::Table load(const openpmd::Species& species) const {
    return in_file([&] {
      return species.read([&](const openpmd::Entry& dataset) {
        const wire::Table column = wire::Table::allocate({{"", *dataset.type}}, species.rows());
        reader_->read(dataset, column.columns[0]);
        return openpmd::Values{column.columns[0], static_cast<int64_t>(width(*dataset.type)),
                               column.owner};
      });
    });
  }

  StepData load(const std::vector<openpmd::MeshComponent>& components) const {
    StepData data;
    data.arrays = std::make_shared<grid::ArrayWrites>();
    for (const openpmd::MeshComponent& component : components) {
      const grid::Array& array = component.array;
      data.arrays->arrays[array.name].array = array;
      if (component.dataset == nullptr) continue;
      in_file(
          [&] { reader_->read(*component.dataset, data.arrays->add(array, array.whole()).first); });
    }
    return data;
  }

  std::vector<Path> files_;
  ReadOptions options_;
  std::unique_ptr<IterationReader> reader_;
  size_t opened_ = 0;
  uint64_t iterations_ = 0;
  std::map<std::string, KnownSpecies> species_;
  std::vector<std::string> streams_;  ///< Those of the species, and then that of any meshes.
  std::deque<InputStep> ready_;
};

/// Adds the directory's openPMD files, by the pattern that matches each series.
void collect_series(const Path& directory,
                    std::map<std::string, std::vector<std::string>>& series) {
  static const std::regex number("[0-9]+(?=\\.[^.]*$)");
  for (const Path& path : posix::list_directory(directory)) {
    if (is_bp(path) || is_hdf5(path))
      series[directory / std::regex_replace(path.filename().string(), number, "%T")].push_back(
          path);
  }
}

}  // namespace

std::unique_ptr<StepSource> open_openpmd(std::vector<Path> files, const ReadOptions& options) {
  return std::make_unique<OpenPmdSeries>(std::move(files), options);
}

std::vector<Path> find_series(const Path& directory) {
  std::map<std::string, std::vector<std::string>> series;
  collect_series(directory, series);
  bool has_plotfile = std::filesystem::exists(directory / "WarpXHeader");
  for (const Path& path : series.empty() ? posix::list_directory(directory) : std::vector<Path>()) {
    has_plotfile |= std::filesystem::exists(path / "WarpXHeader");
    if (std::filesystem::is_directory(path) && !std::filesystem::exists(path / "journal"))
      collect_series(path, series);
  }
  if (series.empty() && has_plotfile) {
    throw UsageError(
        directory.string() +
        " holds AMReX plotfiles, which cannot be read; give WarpX's diagnostic `format = openpmd`");
  }
  if (series.empty()) {
    throw UsageError(fmt::format(
        "{} is a directory that holds no run and no openPMD series; name its files, as in '{}'",
        directory.string(), (directory / "*").string()));
  }
  if (series.size() > 1) {
    std::vector<std::string> patterns;
    patterns.reserve(series.size());
    for (const auto& [pattern, names] : series) patterns.push_back(pattern);
    throw UsageError(fmt::format("{} holds several openPMD series, so name one: '{}'",
                                 directory.string(), fmt::join(patterns, "', '")));
  }
  std::vector<Path> files;
  for (const RankFiles& file : expand_series(series.begin()->second)) files.push_back(file[0]);
  return files;
}

}  // namespace jitstager::files
