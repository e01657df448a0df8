// `watch`: answers what watch.js asks. It reads the run's files and calls its stagers as any other
// command does, so it cannot hold the run up.
#include <fmt/format.h>
#include <unistd.h>

#include <mutex>

#include "apps/cli/printing.hpp"
#include "apps/cli/values.hpp"
#include "apps/report/report.hpp"
#include "apps/steer/steer.hpp"
#include "apps/watch/candidate.hpp"
#include "apps/watch/commands.hpp"
#include "apps/watch/http_server.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr std::string_view watch_script =
#include <watch.js.inc>
    ;

constexpr size_t points_on_page = 4000;
/// A long journal is read again only after this many times as long as the last reading took.
constexpr double rest_between_readings = 4;

/// The change that the page's form describes.
stager::Change change_from(const Json& form) {
  stager::Change change{
      .stream = form.value("stream", ""),
      .undoes = form.value("undo", false),
      .parameters = form.value("parameters", std::map<std::string, std::string>())};
  if (!form.contains("source")) return change;
  const std::string source = form["source"];
  if (trimmed(source).empty()) throw UsageError("type a filter first, such as x > 0");
  if (source.size() > wire::max_snippet_size)
    throw UsageError("a snippet may have at most 256 KiB");
  std::vector<std::string> fields;
  for (const std::string& name : split(form.value("fields", ""), ',')) {
    if (!trimmed(name).empty()) fields.emplace_back(trimmed(name));
  }
  const bool is_expression = source.find_first_of("{;") == std::string::npos;
  change.op = {.source = source,
               .file = is_expression ? "-e" : "watch.c",
               .is_expression = is_expression,
               .parameters = std::exchange(change.parameters, {}),
               .fields = parse_fields(fields)};
  return change;
}

Json points_of(const PositionSample& sample, const std::pair<size_t, size_t>& plane) {
  Json points = Json::array();
  for (const auto& point : sample.points())
    points.push_back({{"x", rounded(point[plane.first])}, {"y", rounded(point[plane.second])}});
  return points;
}

class Watcher {
 public:
  explicit Watcher(const Options& options) : options_(options) { read_run(); }

  HttpResponse answer(const HttpRequest& request) {
    if (request.method == "GET" && request.path == "/")
      return {200, "text/html; charset=utf-8", write_page({{"name", options_.out}}, watch_script)};
    const std::map<std::string, Json (Watcher::*)(const Json&)> calls = {
        {"/state", &Watcher::state},
        {"/report", &Watcher::report_data},
        {"/snapshot", &Watcher::snapshot},
        {"/try", &Watcher::try_candidate},
        {"/swap", &Watcher::swap_operator}};
    const auto json = [](unsigned status, const Json& body) {
      return HttpResponse{status, "application/json", to_text(body)};
    };
    if (request.method != "POST" || !calls.contains(request.path))
      return json(404, {{"error", "there is no such page"}});
    try {
      return json(200, (this->*calls.at(request.path))(Json::parse(request.body)));
    } catch (const std::exception& error) {
      return json(400, {{"error", error.what()}});
    }
  }

 private:
  Json state(const Json& /*request*/) {
    const wire::RunDirectory run(options_.out);
    try {
      if (!run.read_contact()) return {{"state", "ended"}};
      Json status = stager::send_command(options_.out, stager::Status());
      for (Json& stream : status["streams"]) {
        for (Json& version : stream["versions"])
          version["op"]["selection"].erase(wire::listed_ids_key);
      }
      return {{"state", status["silence"].is_null() ? "live" : "silent"},
              {"reason", status["silence"]},
              {"status", status}};
    } catch (const Error& error) {
      return {{"state", run.read_contact() ? "silent" : "ended"}, {"reason", error.what()}};
    }
  }

  void read_run() {
    const Path journal = wire::RunDirectory(options_.out).journal();
    std::error_code ignored;
    const std::pair stamp(std::filesystem::file_size(journal, ignored),
                          std::filesystem::last_write_time(journal, ignored));
    const double start = posix::steady_time();
    if (!runs_.empty() && (stamp == journal_stamp_ || start < next_reading_)) return;
    std::vector<ReportedRun> runs;
    runs.push_back(open_run(options_, options_.out));
    runs_ = std::move(runs);
    // The page fetches each snapshot once. A run that is overwritten has other timings.
    data_ = page_data(runs_, [](const ReportedRun& /*run*/, const files::StepSummary& step) {
      return Json{{"step", step.step},
                  {"key", fmt::format("{} {} {}", step.stream, step.step,
                                      step.timing.value_or(files::Timing{}).time_to_data)}};
    });
    data_["edition"] = ++edition_;
    journal_stamp_ = stamp;
    next_reading_ = posix::steady_time() + rest_between_readings * (posix::steady_time() - start);
  }

  /// Null if the page has this edition already.
  Json report_data(const Json& request) {
    const std::scoped_lock lock(mutex_);
    read_run();
    return request.at("edition") == edition_ ? Json() : data_;
  }

  Json snapshot(const Json& request) {
    const std::scoped_lock lock(mutex_);
    for (const files::StepSummary* step : runs_[0].steps_of(request.at("stream"))) {
      if (step->step == request.at("step") && step->has_file()) return snapshot_of(runs_[0], *step);
    }
    return nullptr;
  }

  Json try_candidate(const Json& form) {
    const CandidateResult result = run_candidate(options_.out, change_from(form), points_on_page);
    Json answer = {{"text", result.warnings + result.as_text()}};
    if (const auto plane = result.plane()) {
      answer["picture"] = {
          {"axes", Json::array({result.axes[plane->first], result.axes[plane->second]})},
          {"all", points_of(result.all, *plane)},
          {"kept", points_of(result.kept, *plane)}};
    }
    return answer;
  }

  Json swap_operator(const Json& form) {
    const stager::ChangeResult result = stager::send_command(options_.out, change_from(form));
    return {{"text", result.warnings + describe(result)}};
  }

  const Options& options_;
  std::mutex mutex_;  ///< It guards what follows, and HDF5.
  std::vector<ReportedRun> runs_;
  Json data_;
  uint64_t edition_ = 0;
  std::pair<uintmax_t, std::filesystem::file_time_type> journal_stamp_;
  double next_reading_ = 0;
};

}  // namespace

int watch_run(const Options& options) {
  Watcher watcher(options);
  catch_interrupts();
  const HttpServer server(options.report.port, std::bind_front(&Watcher::answer, &watcher));
  print(fmt::format(
      "{0}\n\nOpen that address in a browser, and keep it to yourself: it can change the run.\n"
      "From another computer, first run: ssh -L {1}:127.0.0.1:{1} THIS_HOST\n"
      "Ctrl-C ends the page, and leaves the run alone.\n",
      server.address(), server.port()));
  while (!interrupted()) ::usleep(100000);
  return 0;
}

}  // namespace jitstager::apps
