#include "stager/pipeline/recover.hpp"

#include <fmt/format.h>

#include "formats/files/hdf5/openpmd_reader.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/pipeline/step_sink.hpp"
#include "stager/pipeline/whole_step.hpp"

namespace jitstager::stager {
namespace {

using RankFiles = std::map<uint32_t, Path>;

class Recoverer {
 public:
  Recoverer(Ledger& ledger, KernelShelf& kernels)
      : ledger_(ledger),
        kernels_(kernels),
        sink_(make_step_files(ledger.directory(), ledger.launch().storage.compression)) {}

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

 private:
  /// Returns false, having done nothing, if the step is not whole and `may_wait`.
  bool recover_step(const std::string& stream, uint64_t step, const RankFiles& files,
                    bool may_wait) {
    std::vector<wire::Block> blocks;
    try {
      for (const auto& [rank, path] : files) blocks.push_back(wire::read_spill_file(path));
      if (is_stored(stream, step, blocks.front().frame)) {
        remove(files);
        return true;
      }
    } catch (const Error& error) {
      warn(error.what());
      ++result_.unusable;
      ledger_.note_gap({stream, step, 0, error.what()});
      return true;
    }
    const wire::Frame& first = blocks.front().frame;
    if (blocks.size() != first.ranks || files.rbegin()->first + 1 != first.ranks) {
      if (may_wait) return false;
      uint32_t missing = 0;
      while (files.contains(missing)) ++missing;
      const std::string reason = fmt::format("only {} of {} ranks spilled it, and rank {} did not",
                                             blocks.size(), first.ranks, missing);
      if (result_.incomplete++ == 0) {
        warn(fmt::format("step {} of '{}' is incomplete: {}", step, stream, reason));
      }
      ledger_.note_gap({stream, step, first.info.timestep, reason});
    } else if (store(blocks, version_at(ledger_.history(stream), step))) {
      remove(files);
    }
    return true;
  }

  /// A tap spills a step that is stored if it lost the stagers before it heard so.
  bool is_stored(const std::string& stream, uint64_t step, const wire::Frame& frame) const {
    const Path path = ledger_.directory().step_file(stream, step);
    if (!std::filesystem::exists(path)) return false;
    if (files::read_step_header(path, stream, step).info.timestep == frame.info.timestep)
      return true;
    throw Error(fmt::format("timestep {} was spilled as step {} of '{}', but {} holds another",
                            frame.info.timestep, step, stream, path.string()));
  }

  bool store(const std::vector<wire::Block>& blocks, const wire::Version& version) {
    const double cpu_before = posix::cpu_time();
    const double start = posix::wall_time();
    const wire::Frame& first = blocks.front().frame;
    features::KnowledgePointer& known = known_[first.stream];
    if (!known || known->briefing.step != first.step ||
        ledger_.awaits_rewind(first.stream, first.step)) {
      ledger_.rewind(first.stream, first.step, first.info.timestep);
      known = std::make_shared<features::Knowledge>(ledger_.recall(first.stream, first.step));
    }
    CookedStep step = cook_step(blocks, version, known, ledger_.launch(), kernels_);
    known = step.next;
    Tally& tally = step.tally;
    tally.summary.transport = "file";
    tally.timing.queued = start - tally.began - tally.timing.blocked;
    tally.timing.processed = tally.ready - start;
    std::optional<files::StepHeader> header = ledger_.review(tally, step.findings);
    if (!header) {
      const bool is_meant = tally.problem.empty() || tally.is_shed;
      if (!is_meant) ++result_.unusable;
      return is_meant;
    }
    const Reservation reservation = sink_->reserve(*header);
    header->summary =
        sink_->commit(*header, reservation, sink_->write(reservation, 0, step.tables));
    tally.timing.stager_cpu = posix::cpu_time() - cpu_before;
    header->summary.timing = tally.timing_at(posix::wall_time());
    ledger_.note_stored(header->summary);
    ++result_.stored;
    return true;
  }

  static void remove(const RankFiles& files) {
    for (const auto& [rank, path] : files) std::filesystem::remove(path);
  }

  Ledger& ledger_;
  KernelShelf& kernels_;
  std::unique_ptr<StepSink> sink_;
  std::map<std::string, features::KnowledgePointer> known_;  ///< By stream.
  ProgressLine progress_;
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
  for (const Path& directory : directories) wire::tidy_spill_directory(directory);
  return recoverer.result();
}

std::unique_ptr<Ledger> claim_run(const Launch& launch, KernelShelf& kernels) {
  check_directory(launch);
  std::error_code failure;
  std::filesystem::create_directories(launch.out, failure);
  if (failure) throw UsageError("cannot create " + launch.out + ": " + failure.message());
  auto ledger = std::make_unique<Ledger>(launch.out);
  if (launch.existing == Launch::Existing::append)
    recover(*ledger, kernels, {.stops_at_a_hole = true});
  ledger->start(launch);
  return ledger;
}

}  // namespace jitstager::stager
