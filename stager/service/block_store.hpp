// Holds the values of one stager's blocks, and carries out the protocol's actions on them: pulling,
// cooking, counting and writing. The main thread owns it, and its slow work runs on the workers.
#pragma once

#include "formats/wire/data/table_pool.hpp"
#include "stager/compactor/queue.hpp"
#include "stager/cook/cook.hpp"
#include "stager/live/raw_steps.hpp"
#include "stager/protocol/actions.hpp"
#include "stager/service/tap_server.hpp"
#include "stager/service/workers.hpp"

namespace jitstager::stager {

/// What a stream was last seen to hold, for trying a new operator on.
struct StreamShape {
  wire::Layout layout;
  std::vector<grid::Array> arrays;
  wire::StepInfo info;  ///< Of the step that had the arrays.
  bool takes_interval = false;
};

class BlockStore {
 public:
  /// `clock_offset` takes this host's wall time to the run's.
  BlockStore(const Launch& launch, KernelCache& kernels, TapServer& taps, WriteQueue& write_queue,
             RawSteps& raw_steps, Workers& workers, double clock_offset)
      : launch_(launch),
        kernels_(kernels),
        taps_(taps),
        write_queue_(write_queue),
        raw_steps_(raw_steps),
        workers_(workers),
        clock_offset_(clock_offset) {}

  /// Opens the tap's memory if it can, and sets `is_mapped`.
  void note_connected(event::TapConnected& tap);
  void note_offer(const wire::Frame& frame);
  const std::map<std::string, StreamShape>& shapes() const { return shapes_; }
  /// Gives up this stager's rows of a step to the job that stores it.
  LocalData hand_over(uint64_t session, uint64_t step);

  void run(const action::ForgetTap& forget) {
    memories_.erase(forget.connection);
    rows_at_tap_.erase(forget.connection);
  }
  void run(const action::SendRemembered& send);
  void run(const action::OpenShard& open);
  void run(const action::VetForTap& vet);
  void run(const action::Pull& pull);
  void run(const action::Cook& cook);
  void run(const action::CountValues& count);
  void run(const action::QueueWrites& queue);
  void run(const action::WriteBlock& write);
  void run(const action::FreeStep& free);
  void run(const action::CloseShard& close);

 private:
  struct Block {
    wire::Block raw;  ///< As it came. It is freed once it is cooked for good.
    Path scratch;     ///< Where its values go, if the stager has no memory for them.
    bool is_mapped = false;
    double pull_began = 0;
    double pull_ended = 0;
    CookedBlock cooked;
  };
  struct Step {
    std::map<uint32_t, Block> blocks;           ///< By rank.
    std::shared_ptr<grid::ArrayWrites> arrays;  ///< Those of all its blocks, once they are cooked.
    /// Set if blocks are written as they are pulled, to what has failed in that. Only `storing`
    /// looks inside.
    std::shared_ptr<std::exception_ptr> write_failure;
  };
  struct MappedRegion {
    uint64_t offset;
    posix::Mapping mapping;
    std::shared_ptr<int> count;  ///< A copy of `mapping_count_`.
  };
  /// A tap's memory file or spill file.
  struct MappedFile {
    posix::File file;
    /// The last regions to be mapped, latest first. A tap reuses its buffers, and mapping a
    /// buffer's pages anew takes about as long as copying them.
    std::array<std::shared_ptr<MappedRegion>, 2> recent;
  };
  struct Shard {
    std::string stream;
    std::map<uint64_t, Step> steps;
  };

  /// Null if its session has ended.
  Block* find(uint64_t session, uint64_t step, uint32_t rank);
  wire::Table map_section(MappedFile& from, const wire::Section& section);
  void make_room(const action::Pull& pull, Block& block);
  void note_pulled(const Grant& grant);
  void keep(std::optional<CookedBlock> cooked, event::Cooked& result);
  double run_time() const { return posix::wall_time() + clock_offset_; }

  const Launch& launch_;
  KernelCache& kernels_;
  TapServer& taps_;
  WriteQueue& write_queue_;
  RawSteps& raw_steps_;
  Workers& workers_;
  const double clock_offset_;
  wire::TablePool pool_;  ///< For what is read over the fabric.
  /// Each mapping holds a copy, on whichever thread, so that use_count() counts them.
  const std::shared_ptr<int> mapping_count_ = std::make_shared<int>();
  std::map<ConnectionId, MappedFile> memories_;
  /// A copy of the remembered values that each tap has been sent. Only `cooking` looks inside.
  std::map<ConnectionId, std::shared_ptr<features::RememberedTable>> rows_at_tap_;
  std::map<uint64_t, Shard> shards_;  ///< By session.
  std::map<std::string, StreamShape> shapes_;
};

}  // namespace jitstager::stager
