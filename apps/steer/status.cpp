// `status` and `top`.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "apps/cli/printing.hpp"
#include "apps/steer/steer.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/control/commands.hpp"

namespace jitstager::apps {
namespace {

std::string render(const Json& status) {
  std::vector<std::vector<std::string>> rows = {{"stream", "taps", "step", "timestep", "operator",
                                                 "kept", "placement", "queued", "transport",
                                                 "time to data"}};
  std::string operators;
  for (const Json& stream : status["streams"]) {
    const std::string name = stream["stream"];
    const auto cell = [&stream](const char* key) {
      return stream[key].is_null()     ? "-"
             : stream[key].is_string() ? stream[key].get<std::string>()
                                       : to_text(stream[key]);
    };
    const bool has_step = !stream["step"].is_null();
    rows.push_back({name, stream["open"] ? cell("taps") : "closed", cell("step"), cell("timestep"),
                    cell("operator"),
                    has_step ? format_share(stream["records_out"], stream["records_in"]) : "-",
                    cell("placement"), cell("queued_steps"), cell("transport"),
                    has_step ? format_seconds(stream["time_to_data"]) : "-"});
    for (const wire::Version& version : stream["versions"].get<wire::History>()) {
      operators += fmt::format("{}: operator {} {}: {}\n", name, version.number,
                               describe_start(version), describe(version));
    }
    if (stream["phase"].is_string()) {
      operators += fmt::format(
          "{}: {}{}\n", name, cell("phase"),
          stream["waiting_for"].is_string() ? "; waiting for " + cell("waiting_for") : "");
    }
    for (const auto& [series, value] : stream["series"].items())
      operators += fmt::format("{}: {} = {}\n", name, series,
                               value.is_string() ? value.get<std::string>() : to_text(value));
    if (stream["asked_to_stop"]) operators += name + ": the simulation has been asked to stop\n";
    if (stream["mismatch"].is_string())
      operators += name + ": the operator did not fit the last step\n";
    if (stream["untransformed"].is_string())
      operators += fmt::format("{}: the transforms refused the last step: {}\n", name,
                               printable(cell("untransformed")));
  }
  for (const Json& alert : status["alerts"]) operators += alert["line"].get<std::string>() + "\n";
  const std::string silence =
      status["silence"].is_string() ? status["silence"].get<std::string>() + "\n" : "";
  return silence + fmt::format("stagers: {}, over {}, pulling by {}; stager 0 holds {}\n\n{}",
                               to_text(status["stagers"]), status["provider"].get<std::string>(),
                               printable(status["schedule"].get<std::string>()),
                               format_bytes(status["memory_in_use"]),
                               rows.size() == 1 ? "No stream has opened yet.\n"
                                                : format_table(rows) + "\n" + operators);
}

std::string explain(const Json& stream) {
  const Json& plan = stream["plan"];
  if (plan.is_null()) return "";
  const auto text = [](const Json& value) {
    return printable(value.is_string() ? value.get<std::string>() : to_text(value));
  };
  const std::vector<std::string> folded = plan["folded"];
  std::string lines = fmt::format(
      "\n{}:\n  placement: {}, as {}\n  kernel: {}, with {} compiled in; {}\n  variants compiled: "
      "{}\n",
      text(stream["stream"]), text(plan["placement"]), text(plan["placement_reason"]),
      text(plan["strategy"]),
      folded.empty() ? "no values" : printable(fmt::format("{}", fmt::join(folded, ", "))),
      text(plan["kernel_reason"]), text(plan["specializations"]));
  for (size_t s = 0; s < plan["stages"].size(); ++s) {
    for (const wire::TestCost test : plan["stages"][s]) {
      lines +=
          fmt::format("  stage {}: `{}` takes {:.2g} ns a record, and leaves {:.3g}% undecided\n",
                      s + 1, printable(test.text), 1e9 * test.seconds, 100 * test.undecided);
    }
  }
  for (const char* kind : {"parameters", "features"}) {
    for (const auto& [name, value] : stream[kind].items())
      lines += fmt::format("  {} = {}\n", printable(name), text(value));
  }
  if (!stream["features_step"].is_null()) {
    lines += fmt::format(
        "  step {} used the features of step {}, and its own took {} rounds of refinement\n",
        text(stream["step"]), text(stream["features_step"]), text(plan["refinement_rounds"]));
  }
  return lines;
}

}  // namespace

int status(const Options& options) {
  const Json answer = stager::send_command(options.out, stager::Status());
  print(options.json ? to_text(answer, 2) + "\n" : render(answer));
  if (!options.explain || options.json) return 0;
  for (const Json& stream : answer["streams"]) print(explain(stream));
  return 0;
}

int top(const Options& options) {
  catch_interrupts();
  const std::string between = ::isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J" : "\n";
  for (bool first = true; !interrupted(); first = false) {
    Json answer;
    try {
      answer = stager::send_command(options.out, stager::Status());
    } catch (const Error&) {
      if (first || wire::RunDirectory(options.out).read_contact()) throw;
      break;
    }
    print(options.json ? to_text(answer) + "\n" : between + render(answer));
    for (const double next = posix::steady_time() + options.refresh;
         posix::steady_time() < next && !interrupted();) {
      ::usleep(20000);
    }
  }
  return 0;
}

}  // namespace jitstager::apps
