// What the master and the workers of `apply` share.
#pragma once

#include "apps/tools/input/input.hpp"
#include "formats/files/frame_address.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/service/stager_group.hpp"

namespace jitstager::apps {

/// What `apply` was asked to do. It is journalled with the launch, so that the job can be resumed.
struct Job {
  std::vector<std::string> inputs;
  std::vector<std::string> columns;
  std::string steps;
  std::string timesteps;
  uint64_t piece_rows = 0;
  bool is_post = false;  ///< Time to data counts from the simulation that made the input.
  /// Hashes of the input, the operator and the options, which must match to resume.
  std::map<std::string, std::string> fingerprints;

  InputOptions input_options() const {
    return {.paths = inputs, .steps = steps, .timesteps = timesteps, .columns = columns};
  }
};

/// One frame, or one piece of a frame, that the master gives to a worker.
struct Task {
  uint64_t frame = 0;  ///< Counted through the whole input.
  files::InputStep input;
  uint64_t step = 0;
  wire::Version version;
  bool needs_feature_set = false;
  /// A large frame is cooked in pieces, into files, and then a task with no piece stores it.
  uint32_t pieces = 1;
  std::optional<uint32_t> piece;
};

JITSTAGER_DECLARE_JSON(Job);
JITSTAGER_DECLARE_JSON(Task);

inline Path pieces_directory(const stager::Launch& launch) { return Path(launch.out) / ".pieces"; }
Path piece_file(const stager::Launch& launch, const Task& task, uint32_t piece);

/// Each returns the exit status.
int be_master(const stager::Launch& launch, stager::KernelCache& kernels,
              stager::StagerGroup& group);
int be_worker(const stager::Launch& launch, stager::KernelCache& kernels,
              stager::StagerGroup& group);

}  // namespace jitstager::apps
