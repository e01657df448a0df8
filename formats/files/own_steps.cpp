#include "formats/files/own_steps.hpp"

#include <set>

#include "formats/files/file_series.hpp"
#include "formats/files/hdf5/provenance.hpp"
#include "formats/files/journal.hpp"
#include "formats/files/openpmd/iteration_reader.hpp"
#include "formats/files/stored_step.hpp"

namespace jitstager::files {
namespace {

InputStep as_input(const wire::Location& location, const StepHeader& header) {
  const StepSummary& summary = header.summary;
  InputStep step{
      .stream = summary.stream,
      .index = summary.step,
      .info = header.info,
      .schema = header.schema,
      .rows = summary.records_out,
      .began = header.began,
      .interval_began = header.interval_began,
      .rows_left_out = summary.records_in - std::min(summary.records_in, summary.records_out),
      .arrays = summary.arrays};
  if (summary.arrays.empty()) step.address = {location.path, location.offset};
  step.load = [location, header] {
    StepData data = read_step_values(location, header);
    if (!header.summary.arrays.empty()) data.arrays = std::make_shared<grid::ArrayWrites>();
    for (const grid::Array& array : header.summary.arrays)
      read_array_share(location, header.summary.step, array, 0, 1, *data.arrays);
    return std::optional(data);
  };
  return step;
}

class OwnSteps : public StepSource {
 public:
  void add(const std::string& stream, uint64_t step, const wire::Location& location) {
    left_[{step, stream}] = location;
    streams_.insert(stream);
  }

  std::vector<std::string> streams() const override { return {streams_.begin(), streams_.end()}; }

  std::optional<InputStep> next() override {
    if (left_.empty()) return std::nullopt;
    const auto entry = left_.extract(left_.begin());
    const auto& [step, stream] = entry.key();
    return as_input(entry.mapped(), read_step_header(entry.mapped(), stream, step, no_datasets));
  }

 private:
  std::map<std::pair<uint64_t, std::string>, wire::Location> left_;
  std::set<std::string> streams_;
};

}  // namespace

bool is_own_file(const Path& path) {
  return is_hdf5(path) && h5::Node::open_file(path).has_attribute(format_version_attribute);
}

bool is_run(const Path& directory) {
  const wire::RunDirectory run(directory);
  if (std::filesystem::exists(run.journal()) || std::filesystem::exists(pack_of(run))) return true;
  // WarpX's files are named as our steps are.
  const wire::ByStep<Path> files = run.step_files();
  return !files.empty() && is_own_file(files.begin()->second.begin()->second);
}

std::unique_ptr<StepSource> open_run(const Path& directory) {
  const wire::RunDirectory run(directory);
  JournalContents journal = read_journal(run.journal());
  auto source = std::make_unique<OwnSteps>();
  for (const auto& [stream, steps] : wire::Catalogue(run).steps()) {
    for (const auto& [step, location] : steps) {
      if (!journal.superseded[stream].contains(step)) source->add(stream, step, location);
    }
  }
  return source;
}

std::unique_ptr<StepSource> open_own_file(const Path& path) {
  const h5::Node file = h5::Node::open_file(path);
  auto source = std::make_unique<OwnSteps>();
  for (const auto& [step, place] : iterations_of(file, 0)) {
    for (const std::string& stream : file.open(place).open("particles").children())
      source->add(stream, step, {path});
  }
  return source;
}

}  // namespace jitstager::files
