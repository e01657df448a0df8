// A model of stager/run/run_state.cpp and recover.cpp, on the fake disk. The decisions are made by
// the real StepIndex, OperatorHistory, sort_into_steps and RecoveryPlanner.
#pragma once

#include "stager/cook/step_metadata.hpp"
#include "stager/run/operator_history.hpp"
#include "stager/run/spilled_steps.hpp"
#include "stager/run/step_index.hpp"
#include "tests/simulator/checker.hpp"

namespace jitstager::simulator {

/// A block's metadata as stager/cook/cook.cpp starts it. Every block has one record.
stager::StepMetadata metadata_of(const wire::Frame& frame, const wire::Version& version);

class ModelRunState {
 public:
  /// Carries on from the last launch, if any. `process` is for the trace.
  ModelRunState(Context context, const Process& process);

  /// Recovers what it can, and journals a launch that has this operator.
  void start(const wire::Operator& op);
  stager::OperatorHistory& operators() { return operators_; }
  void add_version(const std::string& stream, const wire::Version& version);
  uint64_t next_step() const { return index_.next_step(stream_name, spill_state()); }
  stager::ResumePoint open_stream(const wire::Hello& hello, bool is_first_session);

  /// Returns false if the step has become a gap.
  bool validate(const stager::StepMetadata& metadata);
  void commit(const stager::StepMetadata& metadata, std::vector<CookedBlock> blocks);
  void note_gap(uint64_t step);
  /// The arguments are as in RecoveryScope.
  void recover(bool stops_at_a_hole, uint64_t end = UINT64_MAX);

 private:
  stager::SpillState spill_state() const;
  void recover_step(const stager::SpilledStep& step, uint64_t number);
  void remove_files(const stager::SpilledStep& step);

  Context context_;
  Disk& disk_;
  const Process& process_;
  stager::Launch launch_;
  stager::OperatorHistory operators_;
  stager::StepIndex index_;
};

}  // namespace jitstager::simulator
