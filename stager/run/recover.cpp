#include "stager/run/recover.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/lost_steps.hpp"
#include "formats/wire/run/spill_owner.hpp"
#include "stager/features/whole_step.hpp"
#include "stager/run/maintenance.hpp"
#include "stager/run/run_lock.hpp"
#include "stager/run/spilled_steps.hpp"
#include "stager/store/storer.hpp"

namespace jitstager::stager {
namespace {

Launch for_recovery(Launch launch) {
  // What taps have spilled has reached no subscriber, so it is stored even under --no-store.
  launch.stores = true;
  // This host may be none of the stagers'.
  if (launch.layout == Launch::Layout::per_stager) launch.layout = Launch::Layout::steps;
  return launch;
}

void remove_files(const SpilledStep& step) {
  for (const auto& [rank, block] : step.blocks) std::filesystem::remove(block.path);
}

/// The operator that the taps cooked the step with, or the journal's for it if all blocks are raw.
/// They differ if the operator was changed while the taps were out of reach.
wire::Version version_of(const std::vector<wire::Block>& blocks, const wire::History& history) {
  for (const wire::Block& block : blocks) {
    const auto used = std::ranges::find(history, block.frame.version, &wire::Version::number);
    if (block.frame.version != 0 && used != history.end()) return *used;
  }
  return version_at(history, blocks.front().frame.step);
}

class Recoverer {
 public:
  Recoverer(RunState& run_state, KernelCache& kernels, const RecoveryScope& scope)
      : run_state_(run_state),
        kernels_(kernels),
        scope_(scope),
        directories_(run_state.spill_directories()),
        launch_(for_recovery(run_state.launch())),
        storer_(launch_, kernels, &run_state) {
    directories_.insert(scope.more.begin(), scope.more.end());
  }

  Recovery run() {
    const std::vector<wire::LostSteps> lost = wire::LostSteps::find(run_state_.directory());
    journal_lost_steps(lost);
    for (const auto& [stream, blocks] : find_blocks()) {
      recover_stream(stream, run_state_.with_index([&blocks](const StepIndex& index) {
        return sort_into_steps(blocks, std::bind_front(&StepIndex::simulation_of, &index));
      }));
    }
    renumber_lost_steps(lost);
    keep_last();
    for (const Path& directory : directories_) wire::tidy_spill_directory(directory);
    return result_;
  }

 private:
  bool is_in_scope(const std::string& stream) const {
    return scope_.stream.empty() || stream == scope_.stream;
  }

  /// The steps of the series that are not stored, and whose numbers are taken or not, as asked. A
  /// tap may drop a block that is stored, if it lost the stagers before it heard so.
  std::vector<files::Gap> gaps_of(const wire::LostSteps& lost, bool is_taken) const {
    std::vector<files::Gap> gaps;
    for (uint64_t i = 0; i < lost.count; ++i) {
      const uint64_t step = lost.first_step + i;
      if (run_state_.is_taken(lost.stream, step) == is_taken &&
          !stored_as(lost.tap, lost.first_local_step + i))
        gaps.push_back({lost.stream, step, lost.timestep(i), wire::LostSteps::reason});
    }
    return gaps;
  }

  void journal_losses(const std::vector<files::Gap>& gaps) {
    if (gaps.empty()) return;
    result_.lost += gaps.size();
    warn(
        fmt::format("{} of '{}' {} lost, from timestep {} to {}: a tap could neither "
                    "send nor spill its records",
                    counted(gaps.size(), "step"), gaps.front().stream,
                    gaps.size() == 1 ? "is" : "are", gaps.front().timestep, gaps.back().timestep));
    run_state_.note_gaps(gaps);
  }

  void journal_lost_steps(const std::vector<wire::LostSteps>& all) {
    std::set<std::pair<std::string, uint64_t>> seen;  // Several ranks may have lost one step.
    for (const wire::LostSteps& lost : all) {
      std::vector<files::Gap> gaps = gaps_of(lost, false);
      std::erase_if(
          gaps, [&](const files::Gap& gap) { return !seen.emplace(gap.stream, gap.step).second; });
      journal_losses(gaps);
    }
  }

  /// Lost steps whose numbers another simulation has taken become gaps after the last step. That
  /// must wait until no taps can need those numbers.
  void renumber_lost_steps(const std::vector<wire::LostSteps>& all) {
    std::set<std::tuple<std::string, uint64_t, int64_t>> seen;
    for (const wire::LostSteps& lost : all) {
      std::vector<files::Gap> gaps = gaps_of(lost, true);
      if (!gaps.empty()) {
        if (scope_.stops_at_a_hole || scope_.end != UINT64_MAX || !live_taps(lost.stream).empty())
          continue;
        std::erase_if(gaps, [&](const files::Gap& gap) {
          return !seen.emplace(gap.stream, gap.step, gap.timestep).second;
        });
        uint64_t number = run_state_.next_step(lost.stream);
        for (files::Gap& gap : gaps) gap.step = number++;
        journal_losses(gaps);
      }
      std::filesystem::remove(lost.path(run_state_.directory()));
    }
  }

  std::set<uint64_t> live_taps(const std::string& stream) const {
    std::set<uint64_t> taps;
    for (const Path& directory : directories_) {
      for (const auto& [tap, first_step] : wire::SpillOwner::live_taps(directory, stream))
        taps.insert(tap);
    }
    return taps;
  }

  /// By stream.
  std::map<std::string, std::vector<SpilledBlock>> find_blocks() {
    std::map<std::string, std::vector<SpilledBlock>> blocks;
    const auto add = [&](const Path& path, const files::Gap& gap_if_damaged) {
      try {
        const wire::Frame frame = wire::read_spill_frame(path);
        if (!is_in_scope(frame.stream)) return;
        blocks[frame.stream].push_back({path, frame.rank, frame.ranks, frame.step, frame.tap,
                                        frame.local_step, frame.info.timestep, frame.began,
                                        frame.job});
      } catch (const Error& error) {
        // A tap that has reached its stagers removes its files as their steps are stored.
        if (std::filesystem::exists(path)) note_unusable(gap_if_damaged, error);
      }
    };
    for (const Path& directory : directories_) {
      for (const auto& [stream, steps] : wire::spill_files(directory)) {
        for (const auto& [step, ranks] : steps) {
          if (!is_in_scope(stream) || step >= scope_.end) break;
          for (const auto& [rank, path] : ranks) add(path, {stream, step});
        }
      }
      for (const Path& path : wire::displaced_spill_files(directory)) add(path, {});
    }
    return blocks;
  }

  void note_unusable(files::Gap gap, const Error& error) {
    warn(error.what());
    ++result_.unusable;
    gap.reason = error.what();
    if (!gap.stream.empty()) run_state_.note_gaps({gap});
  }

  void recover_stream(const std::string& stream, const std::vector<SpilledStep>& steps) {
    if (std::ranges::any_of(steps, &SpilledStep::may_be_mixed)) {
      warn(
          fmt::format("two simulations have spilled '{}' at the same moment, and nothing tells "
                      "their ranks apart, so its steps may mix them; give each simulation a "
                      "JITSTAGER_JOB of its own",
                      stream));
    }
    const uint64_t after_last_stored = run_state_.with_index(
        [&](const StepIndex& index) { return index.after_last_stored(stream); });
    RecoveryPlanner planner(after_last_stored, live_taps(stream), scope_.stops_at_a_hole,
                            scope_.end);
    std::vector<const SpilledStep*> displaced;
    for (const SpilledStep& step : steps) {
      progress_.update([&] { return fmt::format("recovering step {}", step.step); });
      const auto [choice, holes] =
          planner.decide(step, is_stored(stream, step), run_state_.is_taken(stream, step.step));
      std::vector<files::Gap> gaps;
      for (uint64_t hole = holes.first; hole < holes.end; ++hole)
        gaps.push_back(
            {stream, hole, 0, "no rank spilled it; it was in the taps' memory when they ended"});
      run_state_.note_gaps(gaps);
      switch (choice) {
        case RecoveryPlanner::Choice::remove_files: remove_files(step); break;
        case RecoveryPlanner::Choice::recover: recover_step(stream, step, step.step); break;
        case RecoveryPlanner::Choice::renumber: displaced.push_back(&step); break;
        case RecoveryPlanner::Choice::leave: ++result_.waiting; break;
      }
    }
    // Taps that still live will bring the steps that decide on these.
    if (live_taps(stream).empty()) windows_.close();
    store_decided();
    result_.waiting += std::exchange(undecided_, {}).size();
    windows_ = {};
    std::ranges::sort(displaced, {}, [](const SpilledStep* step) {
      return std::pair(step->simulation, step->first().local_step);
    });
    // Every spilled step now is stored, has a gap or is among these, so spill files hold no number.
    for (const SpilledStep* step : displaced) {
      recover_step(stream, *step, run_state_.with_index([&](const StepIndex& index) {
        return index.next_step(stream, {});
      }));
    }
  }

  std::optional<uint64_t> stored_as(uint64_t tap, uint64_t local_step) const {
    return run_state_.with_index(
        [=](const StepIndex& index) { return index.stored_as(tap, local_step); });
  }

  /// Whether these very blocks have been stored, or stored and then removed by the user.
  bool is_stored(const std::string& stream, const SpilledStep& step) {
    const SpilledBlock& block = step.first();
    if (const std::optional<uint64_t> number = stored_as(block.tap, block.local_step))
      return run_state_.is_taken(stream, *number);
    if (block.names_its_tap()) return false;
    // An old file names no tap. It is part of a step of its own release if it has that step's
    // timestep, and was begun while that step was under way.
    const std::optional<wire::Location> location = run_state_.locate(stream, step.step);
    if (!location)
      return run_state_.with_index([&](const StepIndex& index) {
        return index.removed(stream, step.step) == block.timestep;
      });
    try {
      const files::StepHeader header =
          files::read_step_header(*location, stream, step.step, files::no_datasets);
      struct stat file{};
      ::stat(location->path.c_str(), &file);
      return header.summary.simulation.empty() && header.info.timestep == block.timestep &&
             header.began <= block.began && block.began < static_cast<double>(file.st_mtime + 1);
    } catch (const Error&) {
      return false;  // The stored step is damaged, so these blocks are worth storing.
    }
  }

  /// Stores the step under `number`, which differs from its own if another simulation has taken
  /// that.
  void recover_step(const std::string& stream, const SpilledStep& step, uint64_t number) {
    const files::Gap gap{stream, step.step, step.first().timestep};
    if (!step.is_whole()) return note_incomplete(gap, step);
    std::vector<wire::Block> blocks;
    try {
      for (const Path& path : step.paths())
        blocks.emplace_back(wire::read_spill_file(path)).frame.step = step.step;
    } catch (const Error& error) {
      return note_unusable(gap, error);
    }
    CookedStep cooked = number == step.step ? cook_in_place(blocks) : cook_displaced(step, blocks);
    if (number == step.step) {
      windows_.add(number, cooked.step_features.trigger);
      // Its features are not needed again, and may be large.
      cooked.used = cooked.next = nullptr;
      undecided_.emplace_back(&step, std::move(cooked));
      return store_decided();
    }
    // Such a step is never quiet, as the steps that follow it are not known by their numbers.
    cooked.metadata.summary.spilled_as = std::exchange(cooked.metadata.summary.step, number);
    warn(
        fmt::format("timestep {} of '{}' was spilled as step {}, which another simulation has "
                    "taken, so it becomes step {}",
                    gap.timestep, stream, step.step, number));

    if (store(cooked)) remove_files(step);
  }

  void store_decided() {
    for (; !undecided_.empty(); undecided_.pop_front()) {
      auto& [step, cooked] = undecided_.front();
      const std::optional<bool> is_quiet = windows_.take_is_quiet(step->step);
      if (!is_quiet) return;
      cooked.step_features.is_quiet = *is_quiet;
      if (store(cooked)) remove_files(*step);
    }
  }

  void note_incomplete(files::Gap gap, const SpilledStep& step) {
    uint32_t missing = 0;
    while (step.blocks.contains(missing)) ++missing;
    gap.reason = fmt::format("only {} of {} ranks spilled it, and rank {} did not",
                             step.paths().size(), step.first().ranks, missing);
    if (result_.incomplete++ == 0)
      warn(fmt::format("step {} of '{}' is incomplete: {}", gap.step, gap.stream, gap.reason));
    run_state_.note_gaps({gap});
  }

  CookedStep cook_in_place(const std::vector<wire::Block>& blocks) {
    const wire::Frame& first = blocks.front().frame;
    if (std::ranges::any_of(blocks,
                            [](const wire::Block& block) { return block.frame.opens_alone; }))
      run_state_.expect_restart(first.stream, first.step);
    features::FeaturesPointer& known = known_[first.stream];
    if (!known || known->feature_set.step != first.step ||
        run_state_.awaits_rewind(first.stream, first.step)) {
      // What follows reads the stored steps. Across a hole, a trigger's window is not known.
      windows_.close();
      store_decided();
      run_state_.rewind(first.stream, first.step, first.info.timestep);
      known =
          std::make_shared<features::PreparedFeatures>(run_state_.recall(first.stream, first.step));
    }
    wire::History history = run_state_.history(first.stream);
    begin_awaited(history, first.step, first.info.timestep);
    const wire::Version version = version_of(blocks, history);
    if (const uint32_t planned = version_at(history, first.step).number;
        version.number != planned) {
      warn(
          fmt::format("step {} of '{}' keeps operator {}, as its taps had not heard of operator {}",
                      first.step, first.stream, version.number, planned));
    }
    CookedStep cooked = cook_step(blocks, version, known, launch_, kernels_);
    known = cooked.next;
    return cooked;
  }

  /// With the operator that the taps had, and the features of their own simulation's step before.
  CookedStep cook_displaced(const SpilledStep& step, const std::vector<wire::Block>& blocks) {
    const wire::Frame& first = blocks.front().frame;
    const wire::Version version = version_of(blocks, run_state_.history(first.stream));
    features::FeaturesPointer& known = known_of_displaced_[{first.stream, step.simulation}];
    if (!known || known->feature_set.step != first.step) {
      const bool follows_own_step =
          first.local_step > 0 && stored_as(first.tap, first.local_step - 1) == first.step - 1;
      known = std::make_shared<features::PreparedFeatures>(
          follows_own_step ? run_state_.recall(first.stream, first.step)
                           : features::FeatureSet{.step = first.step});
    }
    CookedStep cooked = cook_step(blocks, version, known, launch_, kernels_);
    known = cooked.next;
    return cooked;
  }

  /// Returns whether its spill files may go.
  bool store(CookedStep& step) {
    StepMetadata& metadata = step.metadata;
    metadata.summary.transport = "file";
    metadata.timing.processed = metadata.cook_seconds;
    metadata.timing.queued =
        metadata.ready - metadata.cook_seconds - metadata.began - metadata.timing.blocked;
    Communicator alone;
    if (!storer_
             .store(alone, {step.data},
                    {metadata, step.step_features, {0, metadata.summary.records_out}})
             .empty()) {
      ++result_.stored;
      stored_streams_.insert(metadata.summary.stream);
      return true;
    }
    const bool is_meant = metadata.problem.empty() || metadata.was_dropped_when_full;
    if (!is_meant) ++result_.unusable;
    return is_meant;
  }

  void keep_last() {
    if (launch_.keep_last == 0) return;
    Communicator alone;
    for (const std::string& stream : stored_streams_) {
      try {
        run_maintenance(alone, {MaintenanceJob::Kind::trim, {{stream, {}}}}, launch_, &run_state_);
      } catch (const Error& error) {
        warn(std::string("--keep-last: ") + error.what());
      }
    }
  }

  RunState& run_state_;
  KernelCache& kernels_;
  const RecoveryScope& scope_;
  std::set<Path> directories_;
  Launch launch_;
  Storer storer_;
  std::map<std::string, features::FeaturesPointer> known_;  ///< By stream.
  /// By stream and simulation.
  std::map<std::pair<std::string, size_t>, features::FeaturesPointer> known_of_displaced_;
  TriggerWindows windows_;
  /// The cooked steps of the present stream that wait for their trigger, or behind one that does.
  std::deque<std::pair<const SpilledStep*, CookedStep>> undecided_;
  ProgressLine progress_;
  std::set<std::string> stored_streams_;
  Recovery result_;
};

}  // namespace

Recovery recover(RunState& run_state, KernelCache& kernels, const RecoveryScope& scope) {
  return Recoverer(run_state, kernels, scope).run();
}

std::unique_ptr<RunState> claim_run(const Launch& launch, KernelCache& kernels) {
  check_directory(launch);
  std::error_code failure;
  std::filesystem::create_directories(launch.out, failure);
  if (failure) throw UsageError("cannot create " + launch.out + ": " + failure.message());
  auto run_state = std::make_unique<RunState>(launch.out);
  run_state->foresee(launch);
  if (launch.existing == Launch::Existing::append)
    recover(*run_state, kernels, {.stops_at_a_hole = launch.upstream.empty()});
  run_state->start(launch);
  return run_state;
}

}  // namespace jitstager::stager
