// Inspects and removes stored steps, whose parts may each be within only one stager's reach.
//
// A step exists exactly while its own file does. To remove it, each stager first renames its part;
// then the step's file goes, and then the parts. So after a kill at any point, a part is kept or
// removed by whether its step's file is there.
#pragma once

#include "formats/files/step_summary.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// Of the parts of one step.
struct PartCensus {
  uint64_t bytes = 0;
  std::vector<uint32_t> missing;  ///< Their stagers.
};

JITSTAGER_DECLARE_JSON(PartCensus);

class PartFiles {
 public:
  using Steps = std::vector<files::StepSummary>;
  /// Makes each change to the file system. Tests give one that fails, or looks on.
  using Agent = std::function<void(const std::function<void()>& change)>;

  explicit PartFiles(
      wire::RunDirectory run, Agent agent = [](const auto& change) { change(); })
      : run_(std::move(run)), agent_(std::move(agent)) {}

  // Only the leader gives the steps, and gets the result. A part is the job of its stager's number,
  // modulo the team's size.

  std::vector<PartCensus> inspect(Communicator& communicator, const Steps& steps) const;
  /// `announce` is called before the first step goes. If a stager cannot let go of a part, no step
  /// goes. Throws Error on the leader for whatever has failed.
  void remove(Communicator& communicator, const Steps& steps,
              const std::function<void()>& announce) const;

  /// Completes or undoes whatever a kill has cut short, in a directory of parts. Nothing may be
  /// creating or removing steps meanwhile.
  void sweep(const std::string& part_directory) const;

 private:
  /// The step's index among them, and the part.
  std::vector<std::pair<size_t, files::Part>> own_parts(const Communicator& communicator,
                                                        const Steps& steps) const;

  wire::RunDirectory run_;
  Agent agent_;
};

}  // namespace jitstager::stager
