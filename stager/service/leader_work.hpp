// Carries out the actions that only stager 0's protocol asks for: those on the run's directory, the
// features, and changes of operator. The main thread owns it, and its slow work runs on the
// workers.
#pragma once

#include "stager/live/subscriber_cache.hpp"
#include "stager/protocol/stager_protocol.hpp"
#include "stager/run/run_state.hpp"
#include "stager/service/block_store.hpp"

namespace jitstager::stager {

class LeaderWork {
 public:
  LeaderWork(const Launch& launch, RunState& run_state, KernelCache& kernels, StepSink& sink,
             const BlockStore& blocks, SubscriberCache& subscribers, Workers& workers)
      : launch_(launch),
        run_state_(run_state),
        kernels_(kernels),
        sink_(sink),
        blocks_(blocks),
        subscribers_(subscribers),
        workers_(workers) {}

  void note_stored(const files::StepSummary& summary);
  /// The streams' entries in the answer to `status`.
  Json describe_streams(const StagerProtocol& protocol);

  void run(const action::FindResumePoint& find);
  void run(const action::RecallFeatures& recall);
  void run(const action::ReduceFeatures& reduce);
  void run(const action::RefineFeatures& refine);
  void run(const action::Reserve& reserve);
  void run(const action::PublishSettled& settled) {
    subscribers_.note_settled(settled.stream, settled.end);
  }
  void run(const action::CloseSession& close);
  void run(const action::VetChange& vet);
  void run(const action::BookChange& book);
  void run(const action::CloseRun& close);

 private:
  /// Runs work on the journal that the main thread must not wait for, and prints its failure.
  void write_later(std::function<void()> work);

  const Launch& launch_;
  RunState& run_state_;
  KernelCache& kernels_;
  StepSink& sink_;
  const BlockStore& blocks_;
  SubscriberCache& subscribers_;
  Workers& workers_;
  std::map<uint64_t, std::shared_ptr<FeatureReduction>> reductions_;  ///< By session.
  std::map<std::string, files::StepSummary> last_stored_;
};

}  // namespace jitstager::stager
