// Judges a launch's steps: which can be stored, what the user should be warned of, and in the end
// the exit status.
#pragma once

#include <atomic>
#include <set>

#include "stager/control/launch.hpp"
#include "stager/store/registry.hpp"

namespace jitstager::stager {

files::StepHeader header_for(const StepMetadata& metadata, const StepFeatures& step_features,
                             const wire::Version& version, const Launch& launch);

/// Only note_failure() is thread-safe.
class StepValidator {
 public:
  explicit StepValidator(const Launch& launch) : launch_(launch) {}

  /// For a new launch.
  void start_over();
  /// Why the step must become a gap; empty if it can be stored.
  std::string judge(const StepMetadata& metadata, const StepFeatures& step_features,
                    const wire::Version& version);
  /// For the first step of a simulation that continues a stream without --rewind.
  static void note_restart(const files::StepSummary& summary, int64_t last_timestep);
  /// These two are for steps that have been stored.
  void note_transforms(const files::StepSummary& summary, const wire::Version& version);
  void note_bonds(const files::StepSummary& summary);
  void note_failure() { failed_ = true; }
  int exit_status(const std::vector<std::string>& streams) const;

 private:
  void warn_of_arrays(const StepMetadata& metadata, const wire::Version& version,
                      const std::string& step);
  void note_rounded(const StepMetadata& metadata);
  void warn_if_unfiltered(const StepMetadata& metadata, const wire::Version& version);
  void warn_of_features(const StepFeatures& step_features, const std::string& topic,
                        const std::string& step);
  std::vector<std::string> unused_options() const;
  void warn_once(const std::string& topic, const std::string& message);

  const Launch& launch_;
  std::set<std::string> warned_;
  bool transformed_ = false;
  bool refused_transforms_ = false;
  bool saw_step_ = false;
  bool saw_array_ = false;
  std::set<std::string> rounded_;  ///< The names in --precision that some step has had.
  bool operator_fitted_ = false;
  std::atomic<bool> failed_ = false;
};

}  // namespace jitstager::stager
