// Gives what a program writes through openPMD-api to taps, as `replay` would give it from the
// files: each species is a stream, and the meshes are the arrays of one more.
#pragma once

#include "apps/adios2/step_puts.hpp"
#include "apps/adios2/streams.hpp"
#include "formats/adios2/entries.hpp"
#include "formats/openpmd/species.hpp"

namespace jitstager::adios {

/// It throws nothing, so that it cannot end the simulation. A step that fails becomes a gap.
class OpenPmdOutput {
 public:
  /// `prefix` goes before each stream's name.
  OpenPmdOutput(adios2::IO io, std::string prefix) : io_(io), prefix_(std::move(prefix)) {}

  /// Gives the blocks to their taps, after which their memory is the program's again. Each tile of
  /// a species must have a block of all its datasets.
  void give(std::map<std::string, Variable> puts);
  /// Gives the last blocks, and ends each iteration that has not been ended before.
  void finish(std::map<std::string, Variable> puts);

 private:
  /// A stream's step, from its beginning until finish().
  struct OpenStep {
    bool has_failed = false;
    std::set<std::string> described;  ///< Its columns or arrays.
  };

  std::vector<openpmd::Iteration> unfinished_iterations();
  /// Runs `work` on the stream's step, which it begins if need be.
  void in_step(const std::string& stream, const wire::StepInfo& info,
               const std::function<void(Stream&, OpenStep&)>& work);
  void give_iteration(const openpmd::Iteration& iteration, std::map<std::string, Variable>& puts,
                      bool is_last);
  void end_steps(const wire::StepInfo& info);

  adios2::IO io_;
  std::string prefix_;
  std::set<int64_t> finished_;
  std::map<std::string, OpenStep> open_;
};

}  // namespace jitstager::adios
