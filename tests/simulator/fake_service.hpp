// Drives one stager's real StagerProtocol and ProgressMonitor, in place of stager/service. It
// answers each action with the event that the real driver gives, after a seeded time.
//
// fake_service.cpp has the main loop, the watchdog and the taps' connections. fake_blocks.cpp has
// the work on blocks and steps, and fake_leader_work.cpp has the work that only stager 0 does.
#pragma once

#include "stager/protocol/stager_protocol.hpp"
#include "tests/simulator/model_tap.hpp"

namespace jitstager::simulator {

namespace action = stager::action;
namespace event = stager::event;

/// The answer to a range query. Each block counts one value, so that a block which is left out or
/// counted twice shows in the sum.
inline features::RangeCountsList counts_of_one_block() { return {{.below = {.count = 1}}}; }

class FakeService {
 public:
  FakeService(Context context, Job& job, uint32_t rank, uint32_t stagers);

  Process& process() { return process_; }
  bool is_alive() const { return process_.is_alive; }
  void kill();
  void interrupt();
  /// Handles the event and all that follows from it at once, as Service::run does.
  void handle(stager::Event event);

  void receive(Link& link, wire::Message message);
  /// The stager learns of it after the messages that are on their way.
  void tell_broken(Link& link);

 private:
  struct Conversation {
    Link* link = nullptr;
    double last_heard = 0;
    bool is_dismissed = false;
    bool is_broken = false;
  };
  struct Block {
    wire::Frame frame;
    bool is_mapped = false;
    bool is_pulled = false;
    std::optional<CookedBlock> cooked;
  };
  using Shard = std::map<uint64_t, std::map<uint32_t, Block>>;  ///< By step and rank.
  /// What has arrived of one collective job's messages.
  struct Collective {
    std::optional<bool> is_wanted;                       ///< Stager 0 says whether to write.
    std::map<uint32_t, std::vector<CookedBlock>> parts;  ///< At stager 0, by stager.
  };
  struct Reduction {
    std::shared_ptr<const stager::StoreRequest> step;
    features::FeaturesPointer used;
    uint32_t rounds_left = 0;
  };

  size_t handle_events();
  stager::event::Tick tick() const;
  void watch();
  void find_lost_taps();
  Conversation* active(stager::ConnectionId connection);

  /// Runs `done` once some work has taken its time.
  void work(World::Task done);
  /// The same for work that waits for the disk.
  void write(World::Task done);
  /// The storing thread takes one task at a time, and each must end with finish_storing().
  void queue_for_storing(World::Task task);
  void finish_storing(std::optional<stager::Event> result = std::nullopt);
  void note_progress();
  void note_pulled(const stager::Grant& grant);
  event::Cooked cook(const action::Cook& order, Block& block) const;
  void lead_store(const action::Store& store, const std::vector<CookedBlock>& own);
  void follow_store(uint64_t job, const std::vector<CookedBlock>& own);
  /// Lets the storing thread go on, if the messages that it waits for have come.
  void poll_collective();
  event::FeaturesReduced reduce(uint64_t session);

  void run(const action::ToTap& send);
  void run(const action::ToStager& send);
  void run(const action::SetLimits& set) { limits_ = set.limits; }
  void run(const action::Exit& /*exit*/) { has_exited_ = true; }
  void run(const action::OpenShard& open) { shards_[open.session] = {}; }
  void run(const action::Pull& pull);
  void run(const action::Cook& order);
  void run(const action::SendRemembered& send);
  void run(const action::CountValues& count);
  void run(const action::WriteBlock& order);
  void run(const action::Store& store);
  void run(const action::FreeStep& free) { shards_.at(free.session).erase(free.step); }
  void run(const action::CloseShard& close) { shards_.erase(close.session); }
  void run(const action::FindResumePoint& find);
  void run(const action::RecallFeatures& recall);
  void run(const action::ReduceFeatures& order);
  void run(const action::RefineFeatures& refine);
  void run(const action::Reserve& reserve);
  void run(const action::CloseSession& close);
  void run(const action::VetChange& vet);
  void run(const action::BookChange& book);
  void run(const action::CloseRun& close);
  /// The other actions have no result that the protocol waits for, or are never given here.
  template <class Other>
  void run(const Other& /*action*/) {}

  Context context_;
  World& world_;
  Job& job_;
  uint32_t rank_;
  Process process_;
  stager::StagerProtocol protocol_;
  std::deque<stager::Event> events_;
  bool is_interrupted_ = false;
  bool has_exited_ = false;

  stager::ProgressMonitor monitor_;
  stager::JobLimits limits_;
  std::vector<std::pair<uint32_t, stager::JobState>> reports_;
  bool has_progressed_ = false;

  std::map<stager::ConnectionId, Conversation> conversations_;
  std::set<stager::ConnectionId> mapped_;  ///< A tap's mapped memory outlasts its connection.
  std::map<stager::ConnectionId, features::RememberedTable> rows_at_tap_;
  std::map<uint64_t, Shard> shards_;
  std::map<uint64_t, Reduction> reductions_;
  uint32_t works_under_way_ = 0;
  std::deque<World::Task> storing_;  ///< The first is under way.
  std::map<uint64_t, Collective> collectives_;
  std::function<bool()> awaited_collective_;  ///< It returns whether the wait is over.
};

}  // namespace jitstager::simulator
