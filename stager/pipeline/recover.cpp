#include "stager/pipeline/recover.hpp"

#include <fmt/format.h>

#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/pipeline/errand.hpp"
#include "stager/pipeline/storer.hpp"
#include "stager/pipeline/tenure.hpp"
#include "stager/pipeline/whole_step.hpp"

namespace jitstager::stager {
namespace {

using RankFiles = std::map<uint32_t, Path>;

Launch for_recovery(Launch launch) {
  // What taps have spilled has reached no subscriber, so it is stored even under --no-store.
  launch.stores = true;
  // This host may be none of the stagers'.
  if (launch.layout == Launch::Layout::per_stager) launch.layout = Launch::Layout::steps;
  return launch;
}

class Recoverer {
 public:
  Recoverer(Ledger& ledger, KernelShelf& kernels)
      : ledger_(ledger),
        kernels_(kernels),
        launch_(for_recovery(ledger.launch())),
        storer_(launch_, kernels, &ledger) {}

  const Recovery& result() const { return result_; }

  void recover_stream(const std::string& stream, const std::map<uint64_t, RankFiles>& steps,
                      bool stops_at_a_hole) {
    uint64_t expected = ledger_.after_last_stored(stream);
    for (const auto& entry : steps) {
      const auto& [step, files] = entry;
      progress_.update([&] { return fmt::format("recovering step {}", entry.first); });
      if (stops_at_a_hole && step > expected) return;
      for (; expected < step; ++expected)
        ledger_.note_gap({stream, expected, 0,
                          "no rank spilled it; it was in the taps' memory when they ended"});
      if (!recover_step(stream, step, files, stops_at_a_hole && step == expected)) return;
      expected = std::max(expected, step + 1);
    }
  }

  void keep_last() {
    Team alone;
    for (const std::string& stream :
         launch_.keep_last > 0 ? stored_streams_ : std::set<std::string>()) {
      try {
        run_errand(alone, {Errand::Kind::trim, {{stream, {}}}}, launch_, &ledger_);
      } catch (const Error& error) {
        warn(std::string("--keep-last: ") + error.what());
      }
    }
  }

  /// Stores, after the stream's last step, those whose numbers later simulations have taken.
  void recover_displaced(std::vector<Path> paths, const std::string& only_stream) {
    std::ranges::move(displaced_, std::back_inserter(paths));
    std::map<std::tuple<std::string, uint64_t, int64_t>, RankFiles> steps;
    for (const Path& path : paths) {
      try {
        const wire::Frame frame = wire::read_spill_file(path).frame;
        if (only_stream.empty() || frame.stream == only_stream)
          steps[{frame.stream, frame.step, frame.info.timestep}][frame.rank] = path;
      } catch (const Error& error) {
        warn(error.what());
        ++result_.unusable;
      }
    }
    for (const auto& [key, files] : steps) renumber(files);
  }

 private:
  void renumber(const RankFiles& files) {
    std::vector<wire::Block> blocks;
    for (const auto& [rank, path] : files) blocks.push_back(wire::read_spill_file(path));
    const wire::Frame first = blocks.front().frame;
    if (!is_whole(files, first)) return;
    const uint64_t step = ledger_.next_step(first.stream);
    // A kill may have come between storing it and removing its files.
    if (const auto last = summary_of(first.stream, step - 1);
        last && last->spilled_as == first.step && last->timestep == first.info.timestep) {
      return remove(files);
    }
    const wire::History history = ledger_.history(first.stream);
    wire::Version version = version_at(history, first.step);
    for (const wire::Block& block : blocks) {
      const auto used = std::ranges::find(history, block.frame.version, &wire::Version::number);
      if (used != history.end()) version = *used;
    }
    // The features that a later simulation left for this number are not its own.
    const auto known =
        std::make_shared<features::Knowledge>(features::Briefing{.step = first.step});
    CookedStep cooked = cook_step(blocks, version, known, launch_, kernels_);
    cooked.tally.summary.spilled_as = std::exchange(cooked.tally.summary.step, step);
    warn(
        fmt::format("timestep {} of '{}' was spilled as step {}, which a later simulation has "
                    "taken, so it becomes step {}",
                    first.info.timestep, first.stream, first.step, step));
    if (store(cooked)) remove(files);
  }

  /// Returns false, having done nothing, if the step is not whole and `may_wait`.
  bool recover_step(const std::string& stream, uint64_t step, const RankFiles& files,
                    bool may_wait) {
    std::vector<wire::Block> blocks;
    try {
      for (const auto& [rank, path] : files) blocks.push_back(wire::read_spill_file(path));
      if (const auto stored = summary_of(stream, step)) {
        // A tap spills a step that is stored if it lost the stagers before it heard so.
        auto block = blocks.begin();
        for (const auto& [rank, path] : files) {
          stored->timestep == block++->frame.info.timestep ? void(std::filesystem::remove(path))
                                                           : displaced_.push_back(path);
        }
        return true;
      }
    } catch (const Error& error) {
      warn(error.what());
      ++result_.unusable;
      ledger_.note_gap({stream, step, 0, error.what()});
      return true;
    }
    const wire::Frame& first = blocks.front().frame;
    if (ledger_.was_removed(stream, step, first.info.timestep)) {
      remove(files);
      return true;
    }
    if (may_wait && files.size() != first.ranks) return false;
    if (!is_whole(files, first)) return true;
    if (std::ranges::any_of(blocks,
                            [](const wire::Block& block) { return block.frame.opens_alone; }))
      ledger_.expect_restart(stream, step);
    features::KnowledgePointer& known = known_[stream];
    if (!known || known->briefing.step != step || ledger_.awaits_rewind(stream, step)) {
      ledger_.rewind(stream, step, first.info.timestep);
      known = std::make_shared<features::Knowledge>(ledger_.recall(stream, step));
    }
    CookedStep cooked =
        cook_step(blocks, version_at(ledger_.history(stream), step), known, launch_, kernels_);
    known = cooked.next;
    if (store(cooked)) remove(files);
    return true;
  }

  /// Otherwise it says so, and journals a gap.
  bool is_whole(const RankFiles& files, const wire::Frame& first) {
    if (files.size() == first.ranks && files.rbegin()->first + 1 == first.ranks) return true;
    uint32_t missing = 0;
    while (files.contains(missing)) ++missing;
    const std::string reason = fmt::format("only {} of {} ranks spilled it, and rank {} did not",
                                           files.size(), first.ranks, missing);
    if (result_.incomplete++ == 0)
      warn(fmt::format("step {} of '{}' is incomplete: {}", first.step, first.stream, reason));
    ledger_.note_gap({first.stream, first.step, first.info.timestep, reason});
    return false;
  }

  std::optional<files::StepSummary> summary_of(const std::string& stream, uint64_t step) const {
    const std::optional<wire::Location> location = ledger_.locate(stream, step);
    if (!location) return std::nullopt;
    return files::read_step_header(*location, stream, step, files::no_annex).summary;
  }

  /// Returns whether its spill files may go.
  bool store(CookedStep& step) {
    Tally& tally = step.tally;
    tally.summary.transport = "file";
    tally.timing.processed = tally.cook_seconds;
    tally.timing.queued = tally.ready - tally.cook_seconds - tally.began - tally.timing.blocked;
    Team alone;
    if (!storer_
             .store(alone, {step.tables, std::make_shared<QueuedWrites>(std::move(step.writes))},
                    {tally, step.findings, {0, tally.summary.records_out}})
             .empty()) {
      ++result_.stored;
      stored_streams_.insert(tally.summary.stream);
      return true;
    }
    const bool is_meant = tally.problem.empty() || tally.is_shed;
    if (!is_meant) ++result_.unusable;
    return is_meant;
  }

  static void remove(const RankFiles& files) {
    for (const auto& [rank, path] : files) std::filesystem::remove(path);
  }

  Ledger& ledger_;
  KernelShelf& kernels_;
  Launch launch_;
  Storer storer_;
  std::vector<Path> displaced_;  ///< Spill files under a number that another step is stored with.
  std::map<std::string, features::KnowledgePointer> known_;  ///< By stream.
  ProgressLine progress_;
  std::set<std::string> stored_streams_;
  Recovery result_;
};

}  // namespace

Recovery recover(Ledger& ledger, KernelShelf& kernels, const RecoveryScope& scope) {
  std::set<Path> directories = ledger.spill_directories();
  directories.insert(scope.more.begin(), scope.more.end());
  wire::ByStep<RankFiles> spilled;
  for (const Path& directory : directories) {
    for (auto& [stream, steps] : wire::spill_files(directory)) {
      steps.erase(steps.lower_bound(scope.end), steps.end());
      for (auto& [step, ranks] : steps) spilled[stream][step].merge(ranks);
    }
  }
  Recoverer recoverer(ledger, kernels);
  for (const auto& [stream, steps] : spilled) {
    if (scope.stream.empty() || stream == scope.stream)
      recoverer.recover_stream(stream, steps, scope.stops_at_a_hole);
  }
  // Live taps count on the numbers after the last step.
  if (!scope.stops_at_a_hole && scope.end == UINT64_MAX) {
    std::vector<Path> displaced;
    for (const Path& directory : directories)
      std::ranges::move(wire::displaced_spill_files(directory), std::back_inserter(displaced));
    recoverer.recover_displaced(std::move(displaced), scope.stream);
  }
  recoverer.keep_last();
  for (const Path& directory : directories) wire::tidy_spill_directory(directory);
  return recoverer.result();
}

std::unique_ptr<Ledger> claim_run(const Launch& launch, KernelShelf& kernels) {
  check_directory(launch);
  std::error_code failure;
  std::filesystem::create_directories(launch.out, failure);
  if (failure) throw UsageError("cannot create " + launch.out + ": " + failure.message());
  auto ledger = std::make_unique<Ledger>(launch.out);
  ledger->foresee(launch);
  if (launch.existing == Launch::Existing::append)
    recover(*ledger, kernels, {.stops_at_a_hole = launch.upstream.empty()});
  ledger->start(launch);
  return ledger;
}

}  // namespace jitstager::stager
