// `apply`: checks the job, and then starts jitstager-apply under mpirun, or execs it if this
// process is already one rank of an MPI job.
#include "apps/tools/launch/apply.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <csignal>

#include "apps/apply/job.hpp"
#include "apps/cli/printing.hpp"
#include "apps/tools/input/fit_search.hpp"
#include "apps/tools/launch/launch_options.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "apps/tools/stored/export.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/file_series.hpp"
#include "formats/files/openpmd/series_reader.hpp"
#include "formats/files/own_steps.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "stager/control/deadlines.hpp"
#include "stager/run/run_lock.hpp"

namespace jitstager::apps {
namespace {

namespace fs = std::filesystem;

std::string digest(const Json& json) {
  const std::string bytes = to_binary(json);
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

/// Each file's name, size and time of change.
Json describe_inputs(const InputOptions& options) {
  std::vector<Path> paths;
  for (const files::RankFiles& ranks : files::expand_series(options.paths)) {
    if (!fs::is_directory(ranks[0])) {
      paths.insert(paths.end(), ranks.begin(), ranks.end());
      continue;
    }
    if (!files::is_run(ranks[0])) {
      // A BP file is a directory too.
      for (const Path& file : files::is_bp(ranks[0]) ? ranks : files::find_series(ranks[0]))
        paths.push_back(files::is_bp(file) ? file / "md.idx" : file);
      continue;
    }
    for (const auto& [stream, steps] : wire::Catalogue(wire::RunDirectory(ranks[0])).steps()) {
      for (const auto& [step, location] : steps) paths.push_back(location.path);
    }
  }
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  Json described = Json::array();
  for (const Path& path : paths)
    described.push_back({fs::canonical(path), fs::file_size(path),
                         fs::last_write_time(path).time_since_epoch().count()});
  return described;
}

std::map<std::string, std::string> fingerprints_of(const Options& options, stager::Launch launch) {
  for (auto& [stream, op] : launch.operators) op.file.clear();
  Json inputs = describe_inputs(options.input);
  for (const std::string& stream : options.input.only) inputs.push_back(stream);
  return {{"the input", digest(inputs)},
          {"the operator", digest(launch.operators)},
          {"the options",
           digest(Json::array({options.input.steps, options.input.timesteps, options.input.columns,
                               options.apply.piece_rows, launch.taps.same_step,
                               launch.skip_on_mismatch, launch.storage, launch.layout}))}};
}

/// Whether OUT holds an earlier try at this very job. Throws UsageError if it holds another.
bool resumes(const stager::Launch& launch, const Job& job) {
  const Path journal = wire::RunDirectory(launch.out).journal();
  const auto launches =
      files::is_journal(journal) ? files::read_journal(journal).launches : std::vector<Json>();
  if (launches.empty() || launches.back().value("application", Json()).is_null()) return false;
  const Job earlier = launches.back()["application"];
  for (const auto& [what, fingerprint] : job.fingerprints) {
    if (earlier.fingerprints.contains(what) && earlier.fingerprints.at(what) == fingerprint)
      continue;
    throw UsageError(fmt::format(
        "{} cannot be resumed, as {} has changed since it was begun; --overwrite starts again",
        launch.out, what));
  }
  return true;
}

bool is_one_of_many_ranks() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"},
                             [](const char* name) {
                               const char* size = std::getenv(name);
                               return size != nullptr && std::atoi(size) > 1;
                             });
}

using Operators = std::map<std::string, wire::Operator>;

/// Under --append all of OUT is made again from the raw steps. Returns the operators that made it,
/// or throws UsageError if that would lose a step.
Operators prepare_to_append(const Path& out) {
  const Path raw = out / "raw";
  const auto steps_of = [](const Path& run) {
    std::multiset<std::pair<std::string, int64_t>> steps;
    if (!files::is_journal(wire::RunDirectory(run).journal())) return steps;
    for (const files::StepSummary& step : StoredRun({.paths = {run}, .superseded = true}).steps) {
      if (step.derived_from.empty()) steps.emplace(step.stream, step.timestep);
    }
    return steps;
  };
  const auto launches = files::read_journal(wire::RunDirectory(out).journal()).launches;
  const stager::Launch last =
      launches.empty() ? stager::Launch() : launches.back().get<stager::Launch>();
  if ((!launches.empty() && last.application.is_null()) ||
      !std::ranges::includes(steps_of(raw), steps_of(out))) {
    throw UsageError(fmt::format(
        "--append with --placement post makes {} again from {}, which does not hold all its steps",
        out.string(), raw.string()));
  }
  return last.operators;
}

/// Workers take frames in any order, and a job that is resumed passes over some.
void refuse_what_needs_the_past(const stager::Launch& launch) {
  stager::KernelCache kernels;
  for (const auto& [stream, op] : launch.operators) {
    std::string needs = op.steps_of("before") > 0  ? "--before"
                        : op.steps_of("after") > 0 ? "--after"
                                                   : "";
    if (needs.empty() && op.may_need_own_step()) {
      const auto compilation = kernels.vet({.op = op, .guess_columns = true});
      for (const jit::GivenValue& given : compilation->needs.given) {
        if (needs.empty() && given.remembers()) needs = fmt::format("{}()", given.word());
      }
    }
    if (!needs.empty()) {
      throw UsageError(
          needs +
          " needs other steps than its own, and `apply` takes each frame by itself; use `replay`, "
          "or a placement other than post");
    }
  }
}

/// Runs `apply`. Under --placement post, `post` holds the operators to use.
int run_job(const Options& options, const std::optional<Operators>& post) {
  const bool is_post = post.has_value();
  if (options.input.paths.empty()) throw UsageError("name the files to read");
  if (!can_reread(options.input))
    throw UsageError("workers each open the input, so it cannot be a pipe; `replay` reads those");
  Options unchecked = options;
  unchecked.overwrite = true;
  stager::Launch launch = launch_for(unchecked);
  refuse_to_replace_input(options.input, launch.out);
  if (post) launch.operators = *post;
  refuse_what_needs_the_past(launch);
  launch.cook_time_limit.reset();
  const Job job{options.input.paths,
                options.input.columns,
                options.input.steps,
                options.input.timesteps,
                posix::round_up(options.apply.piece_rows, files::addressable_rows),
                is_post,
                fingerprints_of(options, launch),
                options.input.only};
  launch.application = job;
  using enum stager::Launch::Existing;
  if (!options.overwrite) launch.existing = resumes(launch, job) ? append : refuse;
  if (is_post && launch.existing == refuse)
    launch.existing = overwrite;  // It was checked at the launch.
  stager::check_directory(launch);

  const LaunchFile file(launch);
  const std::vector<std::string> program{posix::installed_path("libexec/jitstager-apply"),
                                         file.path};
  if (!options.apply.workers && !is_post && is_one_of_many_ranks()) posix::become(program);
  catch_interrupts();
  const ScratchDirectory scratch;
  posix::Child ranks(local_mpi_job(
      1 + options.apply.workers.value_or(std::max(std::thread::hardware_concurrency(), 1U)),
      program, scratch, MpiLauncher::named(options.launch.launcher)));
  file.wait_for(ranks, stager::mpi_limit(launch.taps.timeout), interrupted);
  kill_job(ranks);
  const int status = ranks.wait();
  if (status > 2 || interrupted()) {
    throw Error(is_post ? fmt::format("the raw steps are stored, but not all applied; `jitstager "
                                      "apply {} -o {}` with the same operator does the rest",
                                      options.input.paths[0], options.out)
                        : "the job was cut short; the same command resumes it");
  }
  if (status != 2 && fs::exists(wire::RunDirectory(launch.out).journal()))
    print(summarise(StoredRun({.paths = {launch.out}}, "", StoredRun::Scope::also_streamed)));
  return status;
}

}  // namespace

int apply(const Options& options) { return run_job(options, std::nullopt); }

int launch_and_apply(const Options& options, int (*launcher)(const Options&)) {
  if (options.command == "stage" || options.lammps.attach || options.warpx.attach ||
      options.storage.no_store || !options.exporting.to.empty() ||
      !options.replay.history_from.empty()) {
    throw UsageError(
        "--placement post is for run, lammps, warpx and replay, when they store a run; otherwise "
        "store "
        "raw steps, and give those to `jitstager apply`");
  }
  Options later = options;
  later.tuning.placement.clear();
  later.command = "apply";
  stager::Launch launch = launch_for(later);
  if (launch.layout == stager::Launch::Layout::per_stager || launch.keep_last > 0)
    throw UsageError("--placement post goes with neither --layout per-stager nor --keep-last");
  if (options.launch.append) {
    Operators earlier = prepare_to_append(launch.out);
    if (!launch.has_operator()) launch.operators = std::move(earlier);
  }
  refuse_what_needs_the_past(launch);
  {
    stager::KernelCache kernels;
    prove_operators(launch, kernels);
    if (options.command == "replay" && !options.input.paths.empty() && can_reread(options.input) &&
        !options.input.follow) {
      refuse_to_replace_input(options.input, launch.out);
      Input input(options.input, 1);
      if (const auto first = input.next())
        refuse_misfits(options.input, !options.launch.on_mismatch.empty(), launch, *first, kernels);
    }
  }
  Options raw = options;
  raw.out = Path(options.out) / "raw";
  raw.op = {};
  raw.stream_operators.clear();
  raw.stream = raw.tuning.placement = raw.storage.compress = "";
  raw.storage.precision.clear();
  raw.replay.quiet = true;
  const int status = launcher(raw);
  if (status == 2 || interrupted() || !fs::exists(wire::RunDirectory(raw.out).journal()))
    return status;

  later.input.paths = {raw.out};
  later.input.steps = later.input.timesteps = "";
  later.input.columns.clear();
  later.input.only.clear();
  later.overwrite = options.overwrite || options.launch.append;
  later.launch.append = later.launch.rewind = false;
  if (!later.apply.workers) later.apply.workers = options.launch.stagers;
  return std::max(status, run_job(later, launch.operators));
}

}  // namespace jitstager::apps
