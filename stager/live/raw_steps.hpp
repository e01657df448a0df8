// One stager's copies of the raw blocks that `jitstager try` has asked for. The client fetches them
// and runs its candidate itself, so that no candidate can hold up the run. Thread-safe.
#pragma once

#include <condition_variable>
#include <set>

#include "formats/wire/messages/block.hpp"
#include "stager/control/command_server.hpp"

namespace jitstager::stager {

/// Waits briefly for a rank's block. Without a rank, it only says that the client will want the
/// step.
struct FetchRaw {
  /// It is empty if the block has not come. Otherwise it is an encoded wire::Frame with at most one
  /// section, whose columns follow.
  using Reply = std::optional<std::string>;
  uint64_t client = 0;
  std::string stream;
  uint64_t step = 0;
  std::optional<uint32_t> rank;
};

/// The client is done. A step is freed once all that have asked for it are.
struct ReleaseRaw {
  using Reply = Json;
  uint64_t client = 0;
};

JITSTAGER_DECLARE_JSON(FetchRaw);
JITSTAGER_DECLARE_JSON(ReleaseRaw);

class RawSteps {
 public:
  /// Copies the block's raw records, into a file in `scratch` if that is given.
  void keep(const wire::Block& block, const Path& scratch);
  /// Frees the steps whose clients have gone without a word.
  void drop_unwanted(double now);

  CommandReply answer(const FetchRaw& fetch);
  CommandReply answer(const ReleaseRaw& release);

 private:
  struct Step {
    std::map<uint32_t, wire::Block> blocks;
    std::set<uint64_t> clients;
    bool is_released = false;  ///< Blocks that come now are not kept.
    double last_used = 0;
  };

  /// It makes the step if need be, in place of the one that was used longest ago.
  Step& use(const std::string& stream, uint64_t step);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<std::string, uint64_t>, Step> steps_;
};

}  // namespace jitstager::stager
