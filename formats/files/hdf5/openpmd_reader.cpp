#include "formats/files/hdf5/openpmd_reader.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "formats/files/hdf5/foreign_species.hpp"
#include "formats/files/hdf5/provenance.hpp"
#include "formats/files/hdf5/record_names.hpp"
#include "formats/files/hdf5/series_layout.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

Node open_iteration(const Node& file, const std::string& path) {
  std::optional<Node> iteration = follow(file, path);
  if (!iteration)
    throw Error(file.path() + " its basePath leads to " + path + ", which is not there");
  return std::move(*iteration);
}

/// In seconds, if the iteration has that attribute.
std::optional<double> time_of(const Node& iteration, const char* name) {
  const double time = iteration.number_or(name, NAN) * iteration.number_or("timeUnitSI", 1);
  return std::isfinite(time) ? std::optional(time) : std::nullopt;
}

class OpenPmdSeries : public StepSource {
 public:
  OpenPmdSeries(std::vector<Path> files, ReadOptions options)
      : files_(std::move(files)), options_(std::move(options)) {}

  std::optional<InputStep> next() override {
    while (ready_.empty()) {
      if (iterations_.empty()) {
        if (opened_ == files_.size() && !saw_iteration_)
          throw Error(files_.front().string() +
                      " is openPMD, but has no iteration under its basePath");
        if (opened_ == files_.size()) return std::nullopt;
        file_ = Node::open_file(files_[opened_++]);
        iterations_ = iterations_of(*file_, foreign_steps_);
        saw_iteration_ |= !iterations_.empty();
        continue;
      }
      const auto entry = iterations_.extract(iterations_.begin());
      const Node iteration = open_iteration(*file_, entry.mapped());
      if (file_->has_attribute(format_version_attribute)) {
        add_own_steps(iteration, entry.key());
      } else {
        add_foreign_steps(iteration, entry.key());
      }
      std::ranges::reverse(ready_);
    }
    InputStep step = std::move(ready_.back());
    ready_.pop_back();
    return step;
  }

 private:
  struct Species {
    std::string stream;
    wire::Schema schema;  ///< The schema that the species had most recently.
  };

  void add_own_steps(const Node& iteration, uint64_t number) {
    for (const std::string& stream : iteration.open("particles").children()) {
      ready_.push_back(as_input({files_[opened_ - 1]},
                                read_provenance(*file_, stream, number, no_datasets), options_));
    }
  }

  void find_all_species() {
    for (const Path& path : files_) {
      const Node file = Node::open_file(path);
      for (const auto& [number, place] : iterations_of(file, 0)) {
        for (const auto& [name, group] : species_of(file, open_iteration(file, place)))
          note_species(name, group, is_beam_physics(file));
      }
    }
    if (species_.empty()) throw Error(files_.front().string() + " holds no particles");
  }

  void note_species(const std::string& name, const Node& group, bool is_beam) {
    Species& species = species_[name];
    if (species.schema.empty()) species.schema = ForeignSpecies(group, is_beam).schema();
    if (!species.stream.empty()) return;
    std::string stream = to_record_name(name).substr(0, 100);
    while (std::ranges::any_of(species_,
                               [&](const auto& other) { return other.second.stream == stream; })) {
      stream += '_';
    }
    species.stream = stream;
  }

  void add_foreign_steps(const Node& iteration, uint64_t number) {
    if (species_.empty()) find_all_species();
    wire::StepInfo info{.timestep = static_cast<int64_t>(number),
                        .time = time_of(iteration, "time"),
                        .units = "si"};
    if (const std::optional<double> dt = time_of(iteration, "dt")) info.attributes = {{"dt", *dt}};
    const std::map<std::string, Node> groups = species_of(*file_, iteration);
    for (auto& [name, species] : species_) {
      std::shared_ptr<ForeignSpecies> present;
      if (groups.contains(name))
        present = std::make_shared<ForeignSpecies>(groups.at(name), is_beam_physics(*file_));
      if (present && present->rows() == 0) present.reset();
      if (present) species.schema = present->schema();
      ready_.push_back({species.stream, foreign_steps_, info, species.schema,
                        present ? present->rows() : 0, [present, schema = species.schema] {
                          return std::optional(present ? present->read()
                                                       : wire::Table::allocate(schema, 0));
                        }});
    }
    ++foreign_steps_;
  }

  std::vector<Path> files_;
  ReadOptions options_;
  size_t opened_ = 0;
  bool saw_iteration_ = false;
  std::optional<Node> file_;
  std::map<uint64_t, std::string> iterations_;
  std::vector<InputStep> ready_;  ///< In reverse order, so the next step is at the back.
  std::map<std::string, Species> species_;
  uint64_t foreign_steps_ = 0;
};

}  // namespace

bool is_hdf5(const Path& path) {
  return std::filesystem::is_regular_file(path) && posix::read_file(path, 4) == "\x89HDF";
}

std::unique_ptr<StepSource> open_openpmd(std::vector<Path> files, const ReadOptions& options) {
  return std::make_unique<OpenPmdSeries>(std::move(files), options);
}

InputStep as_input(const wire::Location& location, const StepHeader& header,
                   const ReadOptions& options) {
  const StepSummary& summary = header.summary;
  if (!summary.arrays.empty())
    options.warn("the arrays of '" + summary.stream + "' are left out; only records are read");
  return {summary.stream,
          summary.step,
          header.info,
          header.schema,
          summary.records_out,
          [location, header] { return std::optional(read_step_values(location, header)); },
          FrameAddress{location.path, location.offset},
          false,
          header.began,
          header.interval_began,
          summary.records_in - std::min(summary.records_in, summary.records_out)};
}

}  // namespace jitstager::files
