// `verify`.
#include <fmt/format.h>

#include "apps/cli/printing.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/packed_step.hpp"
#include "formats/files/side_file.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/messages/block.hpp"

namespace jitstager::apps {
namespace {

void verify_step(const wire::Location& location, const files::StepSummary& step) {
  const Path& path = location.path;
  if (location.offset) files::PackedStep(path, *location.offset).verify();
  // Check the whole file before opening it, as HDF5 can crash on damaged metadata.
  if (step.seal && files::Seal::of(path, step.seal->columns).checksum != step.seal->checksum) {
    throw Error(path.string() + " is damaged: it does not match the checksum in the journal");
  }
  const files::StepHeader header = files::read_step_header(location, step.stream, step.step);
  files::read_step_values(location, header);
  for (const grid::Array& array : header.summary.arrays)
    files::read_step_array(location, step.step, array, [](uint64_t, const wire::Table&) {});
}

}  // namespace

int verify(const Options& options) {
  const StoredRun run(options.input, options.stream, StoredRun::Scope::everything);
  std::vector<std::string> problems = run.damage;
  ProgressLine progress;
  const auto check = [&](const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  };
  for (const files::StepSummary& step : run.steps) {
    progress.update([&] { return fmt::format("verifying step {}", step.step); });
    if (step.has_side_file)
      check([&] { files::read_side_file(run.directory.side_file(step.stream, step.step)); });
    if (step.has_file()) check([&] { verify_step(run.location_of(step), step); });
  }
  for (const Path& path : run.spill_files) {
    // A live run removes them as it goes.
    check([&] {
      if (std::filesystem::exists(path)) wire::read_spill_file(path);
    });
  }
  if (options.json) {
    print(to_text({{"steps", run.steps.size()},
                   {"spill_files", run.spill_files.size()},
                   {"gaps", run.gaps.size()},
                   {"problems", problems}},
                  2) +
          "\n");
  } else {
    for (const std::string& problem : problems) print_error(problem);
    print(fmt::format("checked {} and {}: {}, {}\n", counted(run.steps.size(), "step"),
                      counted(run.spill_files.size(), "spill file"),
                      counted(problems.size(), "problem"), counted(run.gaps.size(), "gap")));
  }
  return problems.empty() ? 0 : 1;
}

}  // namespace jitstager::apps
