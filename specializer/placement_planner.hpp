// Chooses where an operator runs: for the least time to data among the placements that keep the
// simulation's overhead within its limit, or for the least overhead if neither does.
#pragma once

#include <string>

#include "specializer/observation.hpp"

namespace jitstager::specializer {

class PlacementPlanner {
 public:
  /// `max_overhead` is a fraction of the simulation's own time.
  void instruct(wire::Placement spare_request, double max_overhead);
  void observe(const Observation& step);

  wire::Placement placement() const { return current_; }
  const std::string& reason() const { return reason_; }

 private:
  /// Seconds for each step.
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

  wire::Placement spare_request_ = wire::Placement::automatic;
  double max_overhead_ = 0;
  wire::Placement current_ = wire::Placement::tap;
  std::string reason_;

  uint32_t version_ = 0;
  Costs costs_;
  Recent interval_;
  Recent pull_per_byte_;
  /// A guess until something faster or several slower have been measured: 4 GB/s.
  double copy_per_byte_ = 0.25e-9;
  Recent copies_;
  uint64_t steps_in_favour_ = 0;
  /// The steps in a row that must favour a move. It doubles with each, so no run keeps flapping.
  uint64_t patience_ = 3;
};

}  // namespace jitstager::specializer
