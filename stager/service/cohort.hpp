// The stagers of one run, as one of them sees them. It hides MPI.
//
// After start-up they exchange only point-to-point letters: notes to or from stager 0, and what a
// team sends as it stores a step.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace jitstager::stager {

/// One thread uses it.
class Cohort {
 public:
  enum class Kind : uint8_t { note, team };

  struct Letter {
    Kind kind;
    uint32_t from;
    std::string bytes;
  };

  virtual ~Cohort() = default;

  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  /// Collective, and it spins: for start-up only.
  virtual std::vector<std::string> all_gather(const std::string& ours) = 0;
  /// Does not wait. Letters from one stager to another arrive in order.
  virtual void send(Kind kind, uint32_t to, std::string bytes) = 0;
  /// Whether a letter is on its way, which a large one is only while both ends poll.
  virtual bool is_sending() const = 0;
  virtual std::vector<Letter> poll() = 0;
  /// Ends all the stagers at once.
  virtual void abort(int status) = 0;
};

/// Initialises MPI, and finalises it when destroyed.
std::unique_ptr<Cohort> make_mpi_cohort();

}  // namespace jitstager::stager
