// `swap` and `set`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/printing.hpp"
#include "apps/cli/values.hpp"
#include "apps/steer/steer.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run_directory.hpp"
#include "stager/control/commands.hpp"

namespace jitstager::apps {
namespace {

stager::Change change_for(const Options& options) {
  stager::Change change{
      .stream = options.stream, .to_version = options.to_version, .at_step = options.at_step};
  if (options.op.has_source()) {
    change.op = load_operator(options.op);
  } else {
    change.parameters = parse_assignments(options.op.set);
    if (!options.op.fields.empty()) change.fields = parse_fields(options.op.fields);
  }
  const Ranges ranks(options.ranks, "--ranks");
  for (const auto& [first, last] : ranks.parts()) {
    if (last > UINT32_MAX) throw UsageError("each range of --ranks needs its last rank");
    change.ranks.emplace_back(first, last);
  }
  return change;
}

int submit(const Options& options, const stager::Change& change) {
  const Json answer = stager::send_command(options.out, "change", change);
  const stager::ChangeResult result = answer;
  if (!result.warnings.empty()) warn(result.warnings);
  if (options.json) {
    print(to_text(answer) + "\n");
    return 0;
  }
  for (const stager::Agreed& agreed : result.changes) {
    print(fmt::format("{}: operator {} from step {}\n",
                      agreed.stream.empty() ? "streams yet to open" : agreed.stream, agreed.version,
                      agreed.first_step));
  }
  return 0;
}

/// Compares contents, since editors save by renaming as often as by writing in place. A text counts
/// once it has been read twice, so that a file is not sent half written.
int watch(const Options& options) {
  catch_interrupts();
  std::optional<std::string> sent;
  std::string seen = read_text_file(*options.op.snippet, wire::max_snippet_size);
  do {
    std::string text;
    try {
      text = read_text_file(*options.op.snippet, wire::max_snippet_size);
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): it is between two names
    }
    if (std::exchange(seen, text) == text && !text.empty() && sent != text) {
      stager::Change change = change_for(options);
      if (sent) change.at_step.reset();
      sent = change.op->source;
      exit_status_of([&] { return submit(options, change); });
    }
    ::usleep(100000);
  } while (!interrupted() && wire::RunDirectory(options.out).read_contact());
  return 0;
}

}  // namespace

int swap(const Options& options) {
  if (options.to_version && options.op.has_source())
    throw UsageError("give either --to-version or a snippet, not both");
  if (!options.to_version && !options.op.is_given())
    throw UsageError("say what to swap to: -e, -f, --fields or --to-version");
  if (!options.ranks.empty() && !options.op.has_source())
    throw UsageError("--ranks needs -e or -f");
  if (options.watch && !options.op.snippet) throw UsageError("--watch needs -f");
  if (!options.watch) return submit(options, change_for(options));
  stager::send_command(options.out, "status");
  return watch(options);
}

int set(const Options& options) { return submit(options, change_for(options)); }

}  // namespace jitstager::apps
