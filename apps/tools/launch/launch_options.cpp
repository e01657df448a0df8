#include "apps/tools/launch/launch_options.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>

#include "apps/cli/values.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "stager/cook/cook_cells.hpp"
#include "stager/run/proposal.hpp"
#include "stager/run/run_lock.hpp"

namespace jitstager::apps {
namespace {

files::Storage storage_for(const StorageOptions& options) {
  files::Storage storage;
  for (const auto& [column, text] : parse_assignments(options.precision)) {
    const std::optional<double> error = files::parse_real(text);
    if (!error || !std::isnormal(*error) || *error < 0) {
      throw UsageError(fmt::format("--precision {}={} needs a number above zero", column, text));
    }
    storage.precision[column] = *error;
  }
  // Rounding saves nothing unless the result is compressed.
  const char* usual = storage.precision.empty() || options.layout == "packed" ? "none" : "deflate";
  storage.compression = Json(options.compress.empty() ? usual : options.compress);
  return storage;
}

void choose_layout(const StorageOptions& options, stager::Launch& launch) {
  using enum stager::Launch::Layout;
  constexpr uint64_t largest_write = 1 << 30;
  launch.layout = Json(options.layout);
  launch.keep_last = options.keep_last;
  launch.writing = {options.stripe_size, options.write_buffer, options.io == "mmap"};
  if (std::max(options.stripe_size, options.write_buffer) > largest_write ||
      options.write_buffer < 4096)
    throw UsageError("--write-buffer may be from 4KiB to 1GiB, and --stripe-size up to 1GiB");
  if (launch.layout == packed &&
      (launch.keep_last > 0 || launch.storage.compression != files::Compression::none))
    throw UsageError("--layout packed goes with neither --keep-last nor --compress");
  if (options.part_directory.empty()) return;
  if (launch.layout != per_stager) throw UsageError("--part-dir goes with --layout per-stager");
  launch.part_directory =
      wire::RunDirectory(launch.out).own_spill_directory(options.part_directory).lexically_normal();
}

std::string spill_directory_for(const TapOptions& options, const Path& out) {
  if (options.spill_directory.empty()) return "";
  const Path parent = std::filesystem::absolute(options.spill_directory);
  if (std::filesystem::exists(parent) && !std::filesystem::is_directory(parent)) {
    throw UsageError("--spill-dir " + options.spill_directory + " is not a directory");
  }
  return wire::RunDirectory(out).own_spill_directory(parent);
}

}  // namespace

wire::Strategy strategy_for(const LaunchOptions& options) {
  return Json(options.strategy == "auto" ? "fused" : options.strategy);
}

stager::Launch launch_for(const Options& options) {
  using Existing = stager::Launch::Existing;
  if (options.out.empty()) throw UsageError("name the output with -o");
  if (options.launch.append && options.overwrite)
    throw UsageError("give either --append or --overwrite, not both");
  if (options.launch.rewind && !options.launch.append)
    throw UsageError("--rewind goes with --append");
  if (!options.stream.empty() && !options.op.is_given() && options.exporting.to.empty() &&
      options.replay.history_from.empty() && options.launch.from.empty()) {
    throw UsageError(
        "--stream says which stream the operator is for, so it needs -e, -f or --fields");
  }
  if (!options.launch.interface.empty() && options.command != "stage")
    posix::address_of_interface(options.launch.interface);

  stager::Launch launch{.out = wire::RunDirectory(options.out).root(),
                        .existing = options.launch.append ? Existing::append
                                    : options.overwrite   ? Existing::overwrite
                                                          : Existing::refuse,
                        .operators = load_operators(options),
                        .skip_on_mismatch = options.launch.on_mismatch == "skip",
                        .storage = storage_for(options.storage),
                        .stager_memory = options.launch.stager_memory,
                        .interface = options.launch.interface,
                        .provider = options.launch.provider};
  const char* usual_lateness = options.command == "replay" ? "wait" : "send";
  launch.taps = {
      .transport = Json(options.tap.transport),
      .placement = Json(options.tuning.placement.empty() ? "auto" : options.tuning.placement),
      .when_late = Json(options.tap.when_late.empty() ? usual_lateness : options.tap.when_late),
      .strategy = strategy_for(options.launch),
      .memory = options.tap.memory,
      .kernel_time_limit = options.tap.kernel_time_limit,
      .spill_directory = spill_directory_for(options.tap, launch.out),
      .same_step = options.launch.features == "same-step",
      .when_full = Json(options.tap.when_full)};
  launch.schedule = {parse_layers(options.tuning.schedule),
                     options.tuning.max_delay.value_or(launch.schedule.max_delay)};
  for (const char* part : {"buffering", "morphing", "stealing"}) {
    if (!options.storage.compactor.empty() &&
        std::ranges::count(options.storage.compactor, part) == 0)
      launch.compactor_without.insert(part);
  }
  launch.taps.morphs = !launch.compactor_without.contains("morphing");
  choose_layout(options.storage, launch);
  launch.stores = !options.storage.no_store;
  if (options.storage.no_store &&
      (options.tap.transport == "file" || !options.exporting.to.empty()))
    throw UsageError("--no-store goes with neither --transport file nor --to");
  if (!options.launch.from.empty()) {
    launch.upstream = wire::RunDirectory(options.launch.from).root();
    launch.upstream_stream = options.stream;
    if (launch.upstream == launch.out) throw UsageError("--from and -o must name different runs");
  }
  launch.waits_for_lost_taps = options.launch.on_tap_loss == "wait";
  launch.on_alert = options.launch.on_alert;
  launch.rewinds = options.launch.rewind;
  launch.features_were_chosen = !options.launch.features.empty();
  launch.chooses_strategy = options.launch.strategy == "auto";
  launch.max_overhead = options.tuning.max_overhead.value_or(launch.max_overhead);
  if (options.launch.connect_timeout)
    launch.first_tap_timeout = launch.taps.timeout = *options.launch.connect_timeout;
  if (options.command != "replay" && options.tap.transport != "file") {
    launch.cook_time_limit = 60 * std::max(options.tap.kernel_time_limit, 1.0);
  }
  stager::check_directory(launch);
  return launch;
}

void prove_operators(const stager::Launch& launch, stager::KernelCache& kernels) {
  for (const auto& [stream, op] : launch.operators) {
    stager::prove_for_cells(op, {}, {}, kernels);
    if (op.source.empty()) continue;
    const auto compilation = stager::prove(op, std::nullopt, launch.taps.strategy, kernels);
    if (!compilation->diagnostics.empty()) warn(compilation->diagnostics);
    if (op.selection.contains("ids-from") && !compilation->needs.lists_ids)
      warn("--ids-from has no effect, as the snippet does not use listed()");
    if (compilation->pair_columns && !op.transforms.contains("bonds"))
      warn("a PAIR function chooses among the pairs of --bonds, which is not given");
    const auto is_layer = [&source = op.source](const stager::LayerChoice& layer) {
      return layer.snippet.source == source;
    };
    if (compilation->has_schedule && std::ranges::none_of(launch.schedule.layers, is_layer)) {
      warn("a SCHEDULE function acts only as a layer of the stack; add --schedule " + op.file);
    }
  }
}

LaunchFile::LaunchFile(const stager::Launch& launch)
    : file(::memfd_create("jitstager-launch", 0), "the launch file"),
      path(fmt::format("/proc/{}/fd/{}", ::getpid(), file.descriptor())) {
  file.write(to_binary(launch));
}

void LaunchFile::wait_for(posix::Child& job, double patience,
                          const std::function<bool()>& is_over) const {
  constexpr double pause = 0.005;
  long last_touch = 0;
  // Pauses are counted and not timed, so that a spell in which we were frozen too does not count.
  for (double silence = 0; !is_over() && !job.wait_for(pause); silence += pause) {
    struct stat status{};
    ::fstat(file.descriptor(), &status);
    if (std::exchange(last_touch, status.st_mtim.tv_nsec) != status.st_mtim.tv_nsec) silence = 0;
    if (silence < patience) continue;
    warn(fmt::format("the MPI job has shown no sign of life for {:g} s, and is being killed",
                     patience));
    kill_job(job);
  }
}

}  // namespace jitstager::apps
