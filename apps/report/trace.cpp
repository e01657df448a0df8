// The timeline. Each stream is a process, and steps that overlap in time take different threads.
#include <fmt/format.h>

#include <cmath>

#include "apps/report/report.hpp"

namespace jitstager::apps {
namespace {

int64_t microseconds(double seconds) { return std::llround(1e6 * seconds); }

class StreamTrace {
 public:
  StreamTrace(Json& events, size_t process, double origin)
      : events_(events), process_(process), origin_(origin) {}

  void add(const ReportedRun& run, const std::string& stream) {
    emit("M", "process_name", 0, 0, {{"args", {{"name", run.name + ": " + stream}}}});
    for (const files::StepSummary* step : run.steps_of(stream)) {
      if (step->timing) add_step(*step, *step->timing);
    }
    for (size_t lane = 0; lane < lanes_free_.size(); ++lane)
      emit("M", "thread_name", lane, 0, {{"args", {{"name", "steps"}}}});
    for (const Event& event : events_of(run, stream)) {
      // A gap has no time of its own.
      const auto next = starts_.lower_bound(event.first);
      emit("i", event.kind, 0, next != starts_.end() ? next->second : microseconds(resumed_),
           {{"s", "p"},
            {"args",
             {{"first step", event.first}, {"last step", event.last}, {"what", event.text}}}});
    }
  }

 private:
  void emit(const char* phase, const std::string& name, size_t lane, int64_t time, Json more) {
    more.update(
        {{"ph", phase}, {"name", name}, {"pid", process_}, {"tid", lane + 1}, {"ts", time}});
    events_.push_back(std::move(more));
  }

  void add_step(const files::StepSummary& step, const files::Timing& timing) {
    // An older journal has no wall times, but it has the compute interval before each step.
    const double began = timing.began ? *timing.began - origin_
                                      : resumed_ + timing.since_interval - timing.time_to_data;
    resumed_ = began + timing.blocked;
    const int64_t start = starts_[step.step] = microseconds(began);
    const int64_t end = start + std::max<int64_t>(microseconds(timing.time_to_data), 0);
    const size_t lane =
        std::ranges::find_if(lanes_free_, [start](int64_t free) { return free <= start; }) -
        lanes_free_.begin();
    lanes_free_.resize(std::max(lanes_free_.size(), lane + 1));
    lanes_free_[lane] = end;
    emit("X", fmt::format("step {}", step.step), lane, start,
         {{"dur", end - start},
          {"args",
           {{"timestep", step.timestep},
            {"operator", step.version},
            {"placement", step.placement},
            {"transport", step.transport}}}});
    emit("C", "records", 0, start,
         {{"args", {{"in", step.records_in}, {"kept", step.records_out}}}});

    // Each part is the longest of any block, so together they may overrun, and are cut short.
    const int64_t storing = std::clamp(end - microseconds(timing.stored), start, end);
    int64_t at = start;
    for (const auto& [name, seconds] : {std::pair{"blocked", timing.blocked},
                                        {"queued", timing.queued},
                                        {"pulled", timing.pulled},
                                        {"processed", timing.processed}}) {
      const int64_t length = std::clamp<int64_t>(microseconds(seconds), 0, storing - at);
      if (length > 0) emit("X", name, lane, at, {{"dur", length}});
      at += length;
    }
    emit("X", "stored", lane, storing, {{"dur", end - storing}});
  }

  Json& events_;
  size_t process_;
  double origin_;
  double resumed_ = 0;  ///< When the simulation went on after the last step.
  std::map<uint64_t, int64_t> starts_;
  std::vector<int64_t> lanes_free_;
};

}  // namespace

std::string write_trace(const std::vector<ReportedRun>& runs) {
  Json events = Json::array();
  size_t processes = 0;
  for (const ReportedRun& run : runs) {
    double origin = INFINITY;
    for (const files::StepSummary& step : run.stored.steps) {
      if (step.timing) origin = std::min(origin, step.timing->began.value_or(origin));
    }
    for (const Json& stream : run.totals)
      StreamTrace(events, ++processes, origin).add(run, stream["stream"]);
  }
  return to_text({{"traceEvents", events}, {"displayTimeUnit", "ms"}}) + "\n";
}

}  // namespace jitstager::apps
