// The stagers of one run, as one of them sees them. It hides MPI.
//
// After start-up they exchange only point-to-point notes, all to or from stager 0. Streams advance
// independently, and that way no order of collective calls has to be agreed among them.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace jitstager::stager {

/// One thread uses it.
class Cohort {
 public:
  struct Letter {
    uint32_t from;
    std::string bytes;
  };

  virtual ~Cohort() = default;

  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  /// Collective, and it spins: for start-up only.
  virtual std::vector<std::string> all_gather(const std::string& ours) = 0;
  /// Does not wait. Letters from one stager to another arrive in order.
  virtual void send(uint32_t to, std::string bytes) = 0;
  virtual std::vector<Letter> poll() = 0;
  /// Ends all the stagers at once.
  virtual void abort(int status) = 0;
};

/// Initialises MPI, and finalises it when destroyed.
std::unique_ptr<Cohort> make_mpi_cohort();

}  // namespace jitstager::stager
