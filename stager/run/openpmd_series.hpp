// Keeps OUT/openpmd: one file-based openPMD series of all streams, under the simulation's own
// iteration numbers. Its files hold only links to the step files, so they are not synced, and any
// that a kill has left out or behind is made again by the run's next owner.
#pragma once

#include <mutex>
#include <set>

#include "formats/files/step_summary.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::stager {

/// Thread-safe, but publish() and forget() call HDF5. A file that cannot be written gives a
/// warning, since no value is lost with it.
class OpenPmdSeries {
 public:
  explicit OpenPmdSeries(wire::RunDirectory run) : run_(std::move(run)) {}

  /// An iteration waits for this stream too.
  void expect(const std::string& stream);
  /// For a step that an earlier owner of the run has stored.
  void recall(const files::StepSummary& step);
  /// For a step that has just been stored.
  void add(const files::StepSummary& step);
  /// For steps that are superseded, or about to be removed.
  void forget(const std::string& stream, const std::set<uint64_t>& steps);
  /// Writes the iterations that all expected streams have reached; with `all`, the others too.
  void publish(bool all);
  /// Removes the series.
  void erase();

 private:
  /// The steps of each stream that have the timestep. The last of them is the one to link to.
  using Steps = std::map<std::string, std::set<uint64_t>>;

  Path directory() const { return run_.root() / "openpmd"; }
  Path file_of(int64_t timestep) const;
  bool enter(const files::StepSummary& step);
  void write(int64_t timestep, const Steps& steps) const;

  const wire::RunDirectory run_;
  std::mutex mutex_;
  std::map<int64_t, Steps> iterations_;
  std::set<int64_t> outdated_;
  std::map<std::string, int64_t> reached_;  ///< The last timestep of each expected stream.
  bool has_warned_ = false;
};

}  // namespace jitstager::stager
