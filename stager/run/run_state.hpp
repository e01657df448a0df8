// The owner of a run's directory: it keeps the journal, the operators' histories and the record of
// what became of each step.
#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "formats/files/journal.hpp"
#include "formats/files/step_header.hpp"
#include "stager/control/launch.hpp"
#include "stager/run/simulation_index.hpp"
#include "stager/run/step_validator.hpp"
#include "stager/store/pack_space.hpp"

namespace jitstager::stager {

/// Thread-safe.
class RunState : public Registry {
 public:
  /// Locks the directory, which must exist, and carries on from its last launch, if any.
  explicit RunState(const Path& out);
  ~RunState() override;

  /// Empties the directory or appends to it, as the launch says, and journals the launch.
  void start(Launch launch);

  const wire::RunDirectory& directory() const { return directory_; }
  const Launch& launch() const { return launch_; }
  std::set<Path> spill_directories() const;

  /// Those that have a history.
  std::vector<std::string> streams() const;
  /// All of them for an empty name. Throws UsageError for an unknown one, unless none has opened.
  std::vector<std::string> streams_named(const std::string& name) const;
  /// A stream gets its history when first asked about. "" stands for the streams yet to open.
  wire::History history(const std::string& stream);
  wire::History versions_from(const std::string& stream, uint64_t step);
  uint64_t next_step(const std::string& stream) const;
  /// The step after the last that has a file, or has been streamed in place of that.
  uint64_t after_last_stored(const std::string& stream) const;
  /// Returns once it is in the journal for good.
  void add_version(const std::string& stream, const wire::Version& version);

  /// For taps that come back from an earlier launch. They have gone on cooking with its operators,
  /// so those replace any that were added since. Call sync() afterwards, on a thread that may wait.
  void reinstate_operators(const std::string& stream);
  void sync() const { journal_.sync(); }

  // These three are SimulationIndex's.
  std::string simulation_of(uint64_t tap) const;
  std::optional<uint64_t> stored_as(uint64_t tap, uint64_t local_step) const;
  KnownSimulation describe_simulation(uint64_t tap) const;
  /// Whether a step with this number is stored, or was until it was removed.
  bool is_taken(const std::string& stream, uint64_t step) const;
  /// Since the run's last launch began.
  uint64_t steps_stored() const;

  /// Before start(): simulations that have met no launch belong to the coming one, which rewinds or
  /// not.
  void foresee(const Launch& launch) { rewinds_ = launch.rewinds; }
  /// For a stream whose simulation starts again at this step.
  void expect_restart(const std::string& stream, uint64_t step);
  /// Whether the launch rewinds, and waits to learn the timestep of this step to do so.
  bool awaits_rewind(const std::string& stream, uint64_t step) const;
  /// If so, marks as superseded the last steps that are at or after `timestep`. It uses HDF5.
  void rewind(const std::string& stream, uint64_t step, int64_t timestep);
  /// The feature set for a step, from the files of those before it. It uses HDF5.
  features::FeatureSet recall(const std::string& stream, uint64_t step) const;

  std::optional<files::StepHeader> validate(const StepMetadata& metadata,
                                            const StepFeatures& step_features) override;
  uint64_t claim_room(uint64_t bytes) override;
  void note_stored(const files::StepSummary& summary) override;

  wire::ByStep<wire::Location> stored_steps() const;
  std::optional<wire::Location> locate(const std::string& stream, uint64_t step) const;
  /// Before the steps go.
  void note_removal(const std::vector<files::StepSummary>& steps);
  bool was_removed(const std::string& stream, uint64_t step, int64_t timestep) const;
  /// Those of all launches, as in StepSummary.
  std::set<std::string> part_directories() const;
  /// Those of them that this host can reach.
  void sweep_parts() const;
  /// All that the run has written but its step files and journal.
  void erase_the_rest();

  /// Journals those that are not in the journal yet.
  void note_gaps(const std::vector<files::Gap>& gaps);

  void note_failure() { validator_.note_failure(); }
  /// For the end of a launch: says what went wrong overall, and gives the exit status.
  int verdict() const;

 private:
  void index_simulations(const files::JournalContents& past);
  /// Gives the header its simulation, which is in the journal for good before the step is stored.
  void identify(const StepMetadata& metadata, files::StepSummary& summary);
  void erase_run();
  void resume_operators(const Launch& previous);
  void record_version(const std::string& stream, const wire::Version& version);
  /// The files of the steps before `end` that are not superseded.
  std::map<uint64_t, wire::Location> standing_steps(const std::string& stream, uint64_t end) const;
  wire::History& history_of(const std::string& stream);

  wire::RunDirectory directory_;
  files::Journal journal_;
  mutable std::recursive_mutex mutex_;
  Launch launch_;
  StepValidator validator_{launch_};
  mutable std::optional<wire::Catalogue> catalogue_;
  std::optional<PackSpace> pack_;
  wire::ByStep<int64_t> removed_;
  std::set<std::string> part_directories_;
  std::set<std::string> spill_directories_{""};
  std::map<std::string, wire::History> histories_;
  std::map<std::string, wire::History> inherited_;  ///< As they were before this launch.
  std::map<std::string, std::set<uint64_t>> superseded_;
  std::set<std::string> rewound_;
  std::map<std::string, uint64_t> after_stored_;
  std::map<std::string, uint64_t> next_steps_;
  std::set<std::pair<std::string, uint64_t>> gaps_;
  std::set<std::string> kernels_;
  SimulationIndex simulations_;
  std::map<std::string, int64_t> last_timesteps_;  ///< Of each stream's last stored step.
  uint64_t steps_stored_ = 0;
  bool launched_before_ = false;
  bool rewinds_ = false;
};

}  // namespace jitstager::stager
