// Chooses where an operator runs: for the least time to data among the placements that keep the
// simulation's overhead within its limit, or for the least overhead if neither does.
#pragma once

#include <string>

#include "specializer/observation.hpp"

namespace jitstager::specializer {

class PlacementPlanner {
 public:
  /// Applies --placement and --max-overhead. The latter is a fraction of the simulation's own time.
  void instruct(wire::Placement setting, double max_overhead);
  void observe(const Observation& step);

  wire::Placement placement() const { return current_; }
  const std::string& reason() const { return reason_; }

 private:
  /// The predicted costs of a placement, in seconds per step.
  struct Forecast {
    double blocked;
    double time_to_data;
  };

  /// What has been measured of the operator, in seconds. Kernels' times are for each record.
  struct Costs {
    Recent tap_kernel;
    Recent stager_kernel;
    Recent tap_stall;
    Recent stager_stall;
  };

  void measure(const Observation& step);
  Forecast forecast(wire::Placement placement, const Observation& step) const;
  bool is_better(const Forecast& other, const Forecast& current) const;
  void explain(const Observation& step);

  wire::Placement setting_ = wire::Placement::automatic;
  double max_overhead_ = 0;
  wire::Placement current_ = wire::Placement::tap;
  std::string reason_;

  uint32_t version_ = 0;
  Costs costs_;
  Recent interval_;
  Recent pull_per_byte_;
  /// The seconds to copy a byte. It is assumed to be 4 GB/s until one faster copy or several slower
  /// ones have been measured.
  double copy_per_byte_ = 0.25e-9;
  Recent copies_;
  uint64_t steps_in_favour_ = 0;
  /// How many steps in a row must favour a move. It doubles with each move, to prevent oscillation.
  uint64_t steps_needed_ = 3;
};

}  // namespace jitstager::specializer
