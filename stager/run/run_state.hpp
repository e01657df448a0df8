// The owner of a run's directory. It locks the directory, and keeps the journal in step with the
// OperatorHistory and the StepIndex, which make the decisions.
#pragma once

#include <mutex>
#include <set>

#include "formats/files/journal.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "stager/features/auxiliary_datasets.hpp"
#include "stager/run/alert_log.hpp"
#include "stager/run/openpmd_series.hpp"
#include "stager/run/operator_history.hpp"
#include "stager/run/step_index.hpp"
#include "stager/run/step_validator.hpp"
#include "stager/store/pack_space.hpp"
#include "stager/store/registry.hpp"

namespace jitstager::stager {

/// Thread-safe. It never waits for a sync while it holds its mutex, since stager 0's main thread,
/// which sends the heartbeats, uses it too.
class RunState : public Registry {
 public:
  /// Locks the directory, which must exist, and carries on from its last launch, if any.
  explicit RunState(const Path& out);
  ~RunState() override;

  /// Before start(): simulations that have met no launch belong to the coming one, which rewinds or
  /// not.
  void foresee(const Launch& launch) { rewinds_ = launch.rewinds; }
  /// Empties the directory or appends to it, as the launch says, and journals the launch.
  void start(Launch launch);
  const wire::RunDirectory& directory() const { return directory_; }
  const Launch& launch() const { return launch_; }
  std::set<Path> spill_directories() const;
  /// Makes all that has been journalled durable.
  void sync() const { journal_.sync(); }

  // ---- Operators ----

  /// Those that have a history.
  std::vector<std::string> streams() const;
  /// All of them for an empty name. Throws UsageError for an unknown one, unless none has opened.
  std::vector<std::string> streams_named(const std::string& name) const;
  wire::History history(const std::string& stream);
  /// As in OperatorHistory. A stream that has no fence changes from its next step on.
  Booking plan_change(const std::map<std::string, wire::Version>& versions,
                      const std::map<std::string, uint64_t>& fences,
                      std::optional<uint64_t> at_step);
  /// Returns once the version is in the journal for good.
  void add_version(const std::string& stream, const wire::Version& version);

  // ---- Where a stream resumes ----

  /// For the first tap of a session. `is_first_session` is as in this launch, and `is_awaited` says
  /// that the last session has lost a tap. Call sync() afterwards, on a thread that may wait.
  ResumePoint open_stream(const wire::Hello& hello, bool is_first_session, bool is_awaited);
  uint64_t next_step(const std::string& stream) const;
  /// Calls `ask` with the StepIndex, under the lock.
  template <class Ask>
  auto with_index(const Ask& ask) const {
    const std::scoped_lock lock(mutex_);
    return ask(index_);
  }
  /// For a stream whose simulation starts again at this step.
  void expect_restart(const std::string& stream, uint64_t step);
  /// Whether the launch rewinds, and waits to learn the timestep of this step to do so.
  bool awaits_rewind(const std::string& stream, uint64_t step) const;
  /// If so, marks as superseded the last steps that are at or after `timestep`. It uses HDF5.
  void rewind(const std::string& stream, uint64_t step, int64_t timestep);
  /// The features that a step is to use, from those before it. It uses HDF5.
  features::FeatureSet recall(const std::string& stream, uint64_t step) const;

  // ---- Steps ----

  std::optional<files::StepHeader> validate(const StepMetadata& metadata,
                                            const StepFeatures& step_features) override;
  uint64_t claim_room(uint64_t bytes) override;
  void note_stored(const files::StepSummary& summary) override;
  /// Journals those that are not in the journal yet.
  void note_gaps(const std::vector<files::Gap>& gaps);
  /// Call it before the steps go. It uses HDF5, as note_stored() and the destructor do.
  void note_removal(const std::vector<files::StepSummary>& steps, bool is_trim);
  /// Those that have a file, or lie in the pack.
  wire::ByStep<wire::Location> stored_steps() const;
  /// Nullopt unless the step is only journalled, and has not been removed.
  std::optional<JournalledStep> find_journalled(const std::string& stream, uint64_t step) const;
  /// The alerts of this launch, as `status` lists them.
  Json alerts() const;
  std::optional<wire::Location> locate(const std::string& stream, uint64_t step) const;
  /// Whether a step with this number is stored, or was until it was removed.
  bool is_taken(const std::string& stream, uint64_t step) const;
  /// How many have been stored since the run's last launch began.
  uint64_t steps_stored() const;

  // ---- Removing, and ending ----

  /// The directories of per-stager parts of all launches, as in StepSummary.
  std::set<std::string> part_directories() const;
  /// Removes the parts that belong to no step, from those of the directories that this host can
  /// reach.
  void sweep_parts() const;
  /// Removes all that the run has written, except for its step files and journal.
  void erase_the_rest();
  void note_failure() { validator_.note_failure(); }
  /// For the end of a launch: says what went wrong overall, and gives the exit status.
  int exit_status() const;

 private:
  void index_steps(const files::JournalContents& past);
  SpillState spill_state(const std::string& stream) const;
  /// Gives the summary its simulation, which is in the journal for good before the step is stored.
  void identify(const StepMetadata& metadata, files::StepSummary& summary);
  void erase_run();
  void note_journalled(const files::StepSummary& summary);
  /// The steps before `end` that are not superseded.
  EarlierSteps standing_steps(const std::string& stream, uint64_t end) const;

  wire::RunDirectory directory_;
  files::Journal journal_;
  mutable std::recursive_mutex mutex_;
  Launch launch_;
  OperatorHistory operators_;
  StepIndex index_;
  StepValidator validator_{launch_};
  AlertLog alerts_;
  wire::ByStep<JournalledStep> journalled_;
  OpenPmdSeries series_{directory_};
  mutable std::optional<wire::Catalogue> catalogue_;
  std::optional<PackSpace> pack_;
  std::set<std::string> part_directories_;
  std::set<std::string> spill_directories_{""};
  std::map<std::string, std::set<uint64_t>> superseded_;
  std::set<std::string> rewound_;  ///< The streams that this launch has rewound.
  std::set<std::string> kernels_;  ///< The hashes of those whose C is in the journal.
  uint64_t steps_stored_ = 0;
  bool launched_before_ = false;
  bool rewinds_ = false;
};

}  // namespace jitstager::stager
