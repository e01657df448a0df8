// Inspects and removes stored steps. Under --layout per-stager a step has a part file from each
// stager, which may be on a disk that only that stager can reach.
//
// A step exists exactly while its own file does. To remove it, each stager first renames its part;
// then the step's file goes, and then the parts. So after a kill at any point, a part is kept or
// removed by whether its step's file is there.
#pragma once

#include "formats/files/step_summary.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// The total size of one step's parts, and which of them were not found.
struct PartCensus {
  uint64_t bytes = 0;
  std::vector<uint32_t> missing;  ///< The stagers that wrote the missing parts.
};

JITSTAGER_DECLARE_JSON(PartCensus);

class PartFiles {
 public:
  using Steps = std::vector<files::StepSummary>;
  /// Every change to the file system is made through this hook, so that tests can observe it or
  /// make it fail.
  using ChangeHook = std::function<void(const std::function<void()>& change)>;

  explicit PartFiles(
      wire::RunDirectory run, ChangeHook run_change = [](const auto& change) { change(); })
      : run_(std::move(run)), run_change_(std::move(run_change)) {}

  // inspect() and remove() are collective. Only stager 0 passes the steps and gets the result. A
  // part is handled by the stager with its writer's number, modulo the number of stagers.

  std::vector<PartCensus> inspect(Communicator& communicator, const Steps& steps) const;
  /// Stager 0 calls `announce` before it removes the first step. If any stager cannot rename its
  /// part, no step is removed. Any failure is thrown as Error on stager 0.
  void remove(Communicator& communicator, const Steps& steps,
              const std::function<void()>& announce) const;

  /// Completes or undoes whatever a kill has cut short, in a directory of parts. Nothing may be
  /// creating or removing steps meanwhile.
  void sweep(const std::string& part_directory) const;

 private:
  /// The parts that this stager handles, each with its step's index in `steps`.
  std::vector<std::pair<size_t, files::Part>> own_parts(const Communicator& communicator,
                                                        const Steps& steps) const;

  wire::RunDirectory run_;
  ChangeHook run_change_;
};

}  // namespace jitstager::stager
