#include "formats/files/hdf5/openpmd_reader.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "formats/files/hdf5/foreign_species.hpp"
#include "formats/files/hdf5/provenance.hpp"
#include "formats/files/hdf5/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

/// The numbers and names of a file's iterations. A name may have leading zeros.
std::map<uint64_t, std::string> iterations_of(const Node& file) {
  if (!file.has_attribute("openPMD")) throw Error(file.path() + " it is HDF5, but not openPMD");
  std::map<uint64_t, std::string> iterations;
  if (!file.has("data")) return iterations;
  for (const std::string& name : file.open("data").children()) {
    uint64_t number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), number).ptr !=
        name.data() + name.size()) {
      throw Error(file.path() + "/data/" + name + " is no iteration; only file-based and " +
                  "group-based series can be read");
    }
    iterations[number] = name;
  }
  return iterations;
}

std::optional<Node> particles_of(const Node& file, const Node& iteration) {
  std::string path = file.text("particlesPath").value_or("particles/");
  if (path.ends_with('/')) path.pop_back();
  return iteration.has(path) ? std::optional(iteration.open(path)) : std::nullopt;
}

class OpenPmdSeries : public StepSource {
 public:
  OpenPmdSeries(std::vector<Path> files, ReadOptions options)
      : files_(std::move(files)), options_(std::move(options)) {}

  std::optional<InputStep> next() override {
    while (ready_.empty()) {
      if (iterations_.empty()) {
        if (opened_ == files_.size()) return std::nullopt;
        file_ = Node::open_file(files_[opened_++]);
        iterations_ = iterations_of(*file_);
        continue;
      }
      const auto entry = iterations_.extract(iterations_.begin());
      const Node iteration = file_->open("data/" + entry.mapped());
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
    wire::Schema schema;  ///< The last that it was seen with.
  };

  void add_own_steps(const Node& iteration, uint64_t number) {
    for (const std::string& stream : iteration.open("particles").children()) {
      ready_.push_back(as_input({files_[opened_ - 1]},
                                read_provenance(*file_, stream, number, no_annex), options_));
    }
  }

  void find_all_species() {
    for (const Path& path : files_) {
      const Node file = Node::open_file(path);
      for (const auto& [number, name] : iterations_of(file)) {
        const std::optional<Node> particles = particles_of(file, file.open("data/" + name));
        for (const std::string& species :
             particles ? particles->children() : std::vector<std::string>{}) {
          note_species(species, *particles);
        }
      }
    }
    if (species_.empty()) throw Error(files_.front().string() + " holds no particles");
  }

  void note_species(const std::string& name, const Node& particles) {
    Species& species = species_[name];
    if (species.schema.empty()) species.schema = ForeignSpecies(particles.open(name)).schema();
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
    const double time_unit = iteration.number_or("timeUnitSI", 1);
    const wire::StepInfo info{.timestep = static_cast<int64_t>(number),
                              .time = iteration.number_or("time", 0) * time_unit,
                              .units = "si",
                              .attributes = {{"dt", iteration.number_or("dt", 1) * time_unit}}};
    const std::optional<Node> particles = particles_of(*file_, iteration);
    for (auto& [name, species] : species_) {
      std::shared_ptr<ForeignSpecies> present;
      if (particles && particles->has(name))
        present = std::make_shared<ForeignSpecies>(particles->open(name));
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
  std::optional<Node> file_;
  std::map<uint64_t, std::string> iterations_;
  std::vector<InputStep> ready_;  ///< The next is last.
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
          header.interval_began};
}

}  // namespace jitstager::files
