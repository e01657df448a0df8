#include "apps/tools/input/input.hpp"

#include <algorithm>

#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::apps {

Input::Input(const InputOptions& options, size_t threads, bool quiet)
    : selection_(options), only_(options.only) {
  posix::raise_open_file_limit();  // A dump may have a file for each of thousands of ranks.
  source_ = files::open_steps(options.paths, {.columns = parse_columns(options.columns),
                                              .threads = threads,
                                              .follow = options.follow && !quiet,
                                              .idle_timeout = options.idle_timeout,
                                              .interrupted = interrupted,
                                              .warn = [this, quiet](const std::string& message) {
                                                if (!quiet && warned_.insert(message).second)
                                                  warn(message);
                                              }});
  const std::vector<std::string> streams = source_->streams();
  for (std::string& stream : only_) {
    stream = trimmed(stream);
    if (std::ranges::count(streams, stream) > 0) continue;
    throw UsageError("--only names '" + stream + "', which is no stream of the input. " +
                     wire::suggest(stream, streams));
  }
}

std::optional<files::InputStep> Input::next() {
  while (std::optional<files::InputStep> step = source_->next()) {
    if (selection_.ends_before(step->index)) break;
    if (!selection_.has(step->index, step->info.timestep)) continue;
    if (!only_.empty() && std::ranges::count(only_, step->stream) == 0) continue;
    const std::vector<size_t> given = files::given_columns(step->schema);
    std::erase_if(step->schema, [](const wire::Column& column) { return column.implied; });
    step->load = [load = std::move(step->load), given] {
      std::optional<files::StepData> data = load();
      if (data) data->tables = {data->records().select(given)};
      return data;
    };
    return step;
  }
  return std::nullopt;
}

bool can_reread(const InputOptions& options) {
  return std::ranges::none_of(options.paths, [](const std::string& name) {
    return name == "-" || std::filesystem::is_other(name);
  });
}

}  // namespace jitstager::apps
