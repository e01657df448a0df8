// `replay`.
#include <fmt/format.h>
#include <unistd.h>

#include <future>

#include "apps/cli/printing.hpp"
#include "apps/feeder/feeder.hpp"
#include "apps/tools/input/fit_search.hpp"
#include "apps/tools/input/input.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/stored/export.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::apps {
namespace {

/// Gives the launch another run's operators, and returns the timesteps that they were used at.
wire::ByStep<int64_t> adopt_history(const Options& options, const std::string& first_stream,
                                    stager::Launch& launch) {
  if (options.op.is_given() || !options.stream_operators.empty() || options.launch.append) {
    throw UsageError(
        "--history-from gives the operators, so it goes with none of -e, -f, --set, --fields and "
        "--append");
  }
  const StoredRun source({.paths = {options.replay.history_from}, .superseded = true},
                         options.stream, StoredRun::Scope::also_streamed);
  if (source.histories.empty())
    throw UsageError(options.replay.history_from + " has no operators on record");
  // A dump's stream is always "atoms", whatever the fix was called.
  const bool renaming = source.histories.size() == 1 && first_stream == "atoms";
  if (!renaming && !source.histories.contains(first_stream)) {
    throw UsageError(options.replay.history_from +
                     " has several streams; choose one with --stream");
  }
  const std::vector<Json> launches = files::read_journal(source.directory.journal()).launches;
  launch.taps.same_step |=
      !launches.empty() && launches.back().get<stager::Launch>().taps.same_step;
  wire::ByStep<int64_t> timesteps;
  for (const auto& [stream, history] : source.histories)
    launch.histories[renaming ? first_stream : stream] = history;
  for (const files::StepSummary& step : source.steps) {
    const std::string& stream = renaming ? first_stream : step.stream;
    timesteps[stream][step.step] = step.timestep;
    if (step.triggered_by_hand) launch.triggered_steps[stream].insert(step.step);
  }
  return timesteps;
}

class Replay {
 public:
  explicit Replay(const Options& options)
      : options_(options), launch_(launch_for(options)), feeder_(options.launch.taps) {}

  int run() {
    if (options_.overwrite) refuse_to_replace_input(options_.input, launch_.out);
    Input input(options_.input, options_.launch.taps);
    std::optional<files::InputStep> step = input.next();
    if (step && !options_.replay.history_from.empty())
      timesteps_ = adopt_history(options_, step->stream, launch_);
    std::optional<files::StepData> data;
    // Otherwise a library that Debian's libfabric links would end us at an interrupt, as it loads.
    ::setenv("IPATH_NO_BACKTRACE", "1", 0);
    std::future<void> loading;
    LiveRun run(launch_, options_.launch.stagers, kernels_,
                MpiLauncher::named(options_.launch.launcher), [&] {
                  // Loading libfabric is mostly waiting, and so is checking the operator.
                  if (launch_.taps.has_stagers())
                    loading = std::async(std::launch::async, [] { transport::fabric_library(); });
                  data = check_and_load(step);
                });
    if (loading.valid()) loading.get();
    if (const int status = run.wait_until_ready(); status != 0) return status;
    int status = exit_status_of([&] {
      feed(*step, *std::exchange(data, std::nullopt));
      feed_all(input);
      for (uint32_t pass = 1; pass < options_.replay.loop && !interrupted(); ++pass) {
        Input again(options_.input, options_.launch.taps, true);
        feed_all(again);
      }
      if (interrupted() && !options_.input.follow)
        throw Error("interrupted; storing the steps in flight");
      return 0;
    });
    status = std::max(status, exit_status_of([this] {
                        feeder_.close();
                        return 0;
                      }));
    const int stored = run.finish();
    return status != 0 ? 1 : stored;
  }

 private:
  /// Throws unless there is a first step, and the operators fit the input.
  files::StepData check_and_load(const std::optional<files::InputStep>& step) {
    if (step)
      refuse_misfits(options_.input, !options_.launch.on_mismatch.empty(), launch_, *step,
                     kernels_);
    std::optional<files::StepData> data = step ? step->load() : std::nullopt;
    if (!data) {
      throw Error(fmt::format("{} holds no whole frame{}", options_.input.paths[0],
                              options_.input.steps.empty() && options_.input.timesteps.empty()
                                  ? ""
                                  : " among those chosen"));
    }
    return std::move(*data);
  }

  void feed_all(Input& input) {
    while (!interrupted()) {
      const std::optional<files::InputStep> step = input.next();
      if (!step) break;
      if (!step->load_lazily) {
        const std::optional<files::StepData> data = step->load();
        if (data && !interrupted()) feed(*step, *data);
        continue;
      }
      const std::optional<files::LazyRows> rows = step->load_lazily(left_for_later_);
      if (!rows || interrupted()) continue;
      await_turn(*step);
      left_for_later_ = feeder_.feed(step->stream, step->info, *rows);
    }
  }

  void feed(const files::InputStep& step, const files::StepData& data) {
    await_turn(step);
    feeder_.feed(step.stream, step.info, data);
  }

  /// Waits until the step is due under --interval, and counts it.
  void await_turn(const files::InputStep& step) {
    const uint64_t index = steps_[step.stream]++;
    if (index == 0 && start_ == 0) start_ = posix::steady_time();
    while (posix::steady_time() < start_ + options_.replay.interval * static_cast<double>(index) &&
           !interrupted())
      ::usleep(1000);
    if (const auto then = timesteps_[step.stream].find(index);
        then != timesteps_[step.stream].end() && then->second != step.info.timestep) {
      warn(
          fmt::format("step {} is timestep {} here but was {} in {}, so its operators will not "
                      "fall on the same timesteps",
                      index, step.info.timestep, then->second, options_.replay.history_from));
      timesteps_.clear();
    }
    records_ += step.rows;
    progress_.update([&] {
      return fmt::format("step {}, timestep {}: {} records read", index, step.info.timestep,
                         records_);
    });
  }

  const Options& options_;
  stager::Launch launch_;
  stager::KernelCache kernels_;
  Feeder feeder_;
  wire::ByStep<int64_t> timesteps_;
  std::map<std::string, uint64_t> steps_;
  std::set<std::string> left_for_later_;  ///< The columns that the taps last did not need whole.
  uint64_t records_ = 0;
  double start_ = 0;
  ProgressLine progress_;
};

/// Replays into a directory beside the file, and exports that.
int replay_to_file(const Options& options) {
  if (options.launch.append || options.tap.transport == "null")
    throw UsageError("--to goes with neither --append nor --transport null");
  check_export_target(options);
  const bool is_file =
      !options.out.empty() && options.out != "-" && !std::filesystem::is_other(options.out);
  const ScratchDirectory scratch(is_file ? std::filesystem::absolute(options.out).parent_path()
                                         : std::filesystem::temp_directory_path());
  Options staging = options;
  staging.out = scratch.path();
  staging.storage.compress = "none";
  staging.storage.layout = "steps";
  const int status = Replay(staging).run();
  if (status == 2) return status;
  const int exported =
      export_run({.out = options.out,
                  .overwrite = options.overwrite,
                  .stream = options.replay.history_from.empty() ? options.stream : "",
                  .input = {.paths = {staging.out}},
                  .storage = {.compress = options.storage.compress},
                  .exporting = {.to = options.exporting.to}});
  return std::max(status, exported);
}

}  // namespace

int replay(const Options& options) {
  if (options.input.paths.empty()) throw UsageError("name the files to replay");
  if (options.replay.loop > 1 && (!can_reread(options.input) || options.input.follow))
    throw UsageError("--loop needs files that can be read again, and no --follow");
  if (!options.exporting.to.empty()) return replay_to_file(options);
  const int status = Replay(options).run();
  if (status != 2 && !options.replay.quiet &&
      std::filesystem::exists(wire::RunDirectory(options.out).journal())) {
    print(summarise(StoredRun({.paths = {options.out}}, "", StoredRun::Scope::also_streamed)));
  }
  return status;
}

}  // namespace jitstager::apps
