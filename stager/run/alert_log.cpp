#include "stager/run/alert_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::stager {
namespace {

/// The command gets its own session and none of our output, so that nothing waits for it to end,
/// and it may outlast the run. The text reaches it only through the environment.
void start_alert_command(const std::string& text, const files::StepSummary& step,
                         const Launch& launch) {
  const Path log = wire::RunDirectory(launch.out).alert_output();
  const posix::File input("/dev/null", O_RDONLY);
  const posix::File output(log, O_WRONLY | O_CREAT | O_APPEND);
  posix::Command command{{"/bin/sh", "-c", launch.on_alert}};
  command.environment["JITSTAGER_ALERT"] = text;
  command.environment["JITSTAGER_ALERT_STREAM"] = step.stream;
  command.environment["JITSTAGER_ALERT_TIMESTEP"] = std::to_string(step.timestep);
  command.descriptors = {
      {0, input.descriptor()}, {1, output.descriptor()}, {2, output.descriptor()}};
  posix::start_quiet_thread([child = std::make_shared<posix::Child>(command), log] {
    if (const int status = child->wait(); status != 0)
      warn(fmt::format("the --on-alert command ended with status {}; its output is in {}", status,
                       log.string()));
  }).detach();
}

}  // namespace

void AlertLog::note(const files::StepSummary& step, const Launch& launch) {
  const std::string when =
      fmt::format("step {} of '{}' (timestep {})", step.step, step.stream, step.timestep);
  for (const std::string& text : tally_.add(step)) {
    print_error(fmt::format("alert in {}: {}", when, printable(text)));
    try {
      if (!launch.on_alert.empty()) start_alert_command(text, step, launch);
    } catch (const std::exception& error) {
      warn(fmt::format("the --on-alert command cannot be started: {}", error.what()));
    }
  }
  if (step.asks_to_stop && !std::exchange(has_asked_to_stop_, true))
    print_error(fmt::format("after {}, the snippet asks the simulation to stop", when));
}

Json AlertLog::describe() const {
  Json all = Json::array();
  for (const files::CountedAlert& alert : tally_.alerts())
    all.emplace_back(alert)["line"] = alert.describe();
  return all;
}

void AlertLog::print_repeats() const {
  for (const files::CountedAlert& alert : tally_.alerts()) {
    if (alert.count > 1) print_error(alert.describe());
  }
}

}  // namespace jitstager::stager
