// Runs a candidate operator, in this process, on a step that a live run's taps send raw.
#pragma once

#include <random>

#include "stager/control/commands.hpp"
#include "stager/features/whole_step.hpp"

namespace jitstager::apps {

/// A bounded sample of the positions of records, in which each record is equally likely.
class PositionSample {
 public:
  explicit PositionSample(size_t capacity) : capacity_(capacity) {}

  /// `columns` names the coordinates x, y and z, and is empty for one that the records lack.
  void add(const wire::Table& table, const std::array<std::string, 3>& columns);
  const std::vector<std::array<double, 3>>& points() const { return points_; }
  /// The least and the greatest finite value along an axis.
  std::pair<double, double> range(size_t axis) const;

 private:
  size_t capacity_;
  uint64_t seen_ = 0;
  std::mt19937_64 random_;
  std::vector<std::array<double, 3>> points_;
};

struct CandidateResult {
  stager::CookedStep step;
  std::string warnings;
  wire::Schema stored;  ///< The columns that a step would have.
  double nanoseconds_per_record = 0;
  uint64_t largest_block = 0;       ///< In records.
  std::array<std::string, 3> axes;  ///< The columns of the coordinates; empty for a missing one.
  PositionSample all;
  PositionSample kept;

  /// The two axes along which the records spread furthest, in order; nullopt with fewer than two.
  std::optional<std::pair<size_t, size_t>> plane() const;
  Json as_json() const;
  std::string as_text() const;
};

/// Waits for the step, and fetches it a block at a time. Each sample has at most `points`. It
/// throws UsageError if the candidate is refused, and Error if the run ends first or interrupted()
/// holds.
CandidateResult run_candidate(const std::string& out, stager::Change change, size_t points);

/// Draws the kept records over all the others. Throws UsageError if they have no plane().
void write_png(const Path& path, const CandidateResult& result);

}  // namespace jitstager::apps
