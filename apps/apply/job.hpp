// What the master and the workers of `apply` share.
#pragma once

#include "apps/tools/input/input.hpp"
#include "formats/files/frame_address.hpp"
#include "formats/wire/messages/typed_message.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/service/stager_group.hpp"
#include "stager/store/storer.hpp"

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
  std::vector<std::string> only;

  InputOptions input_options() const {
    return {
        .paths = inputs, .steps = steps, .timesteps = timesteps, .columns = columns, .only = only};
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

/// What a worker asks of the master. The master answers each request once, with a list that holds
/// the reply, or with an empty list to make the worker stop.
namespace request {

struct NextTask {
  using Reply = Task;
  std::optional<std::string> failure;  ///< Why the last task failed, if it did.
};

/// Asks for the features that the worker's step starts from.
struct Features {
  using Reply = features::FeatureSet;
};

struct ShareFeatures {
  using Reply = wire::NoReply;
  features::FeatureSet for_next_step;
};

struct Validate {
  using Reply = std::optional<files::StepHeader>;
  stager::StepMetadata metadata;
  stager::StepFeatures step_features;
};

struct ClaimRoom {
  using Reply = uint64_t;
  uint64_t bytes = 0;
};

struct NoteStored {
  using Reply = wire::NoReply;
  files::StepSummary summary;
};

using Any = std::variant<NextTask, Features, ShareFeatures, Validate, ClaimRoom, NoteStored>;

JITSTAGER_DECLARE_JSON(NextTask);
JITSTAGER_DECLARE_JSON(ShareFeatures);
JITSTAGER_DECLARE_JSON(Validate);
JITSTAGER_DECLARE_JSON(ClaimRoom);
JITSTAGER_DECLARE_JSON(NoteStored);

}  // namespace request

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
