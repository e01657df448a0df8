// One stager's share of a session: its taps, and their blocks on the way through admit, pull, cook
// and store.
#pragma once

#include <memory>
#include <set>

#include "stager/control/swap_round.hpp"
#include "stager/service/inquiry.hpp"

namespace jitstager::stager {

class Share : public std::enable_shared_from_this<Share> {
 public:
  Share(Station& station, const note::Orders& orders);
  ~Share();

  const std::string& stream() const { return orders_.stream; }
  /// A tap seated during a swap could cook a step that the swap has already claimed.
  bool can_seat() const { return orders_.swap == 0; }
  bool has_steps() const { return !steps_.empty(); }

  /// Returns false if the tap was dismissed instead.
  bool seat(TapId tap, const wire::Hello& hello);
  void hear(uint32_t rank, wire::Message message);
  void lose(uint32_t rank, const std::string& reason);

  void follow(const note::Orders& orders);
  void brief(const features::Briefing& briefing);
  void ask(const note::Asked& asked);
  void tune(const wire::Tuning& tuning);
  void place(const note::Place& place);
  void settle(uint64_t step);
  void halt();
  void end(const std::string& reason);

  /// Starts whatever can start now.
  void advance();

 private:
  struct Seat {
    TapId tap = 0;
    std::optional<posix::File> memory;
    uint64_t next_step = 0;
    bool is_lost = false;
  };

  using Key = std::pair<uint64_t, uint32_t>;  ///< A step and a rank.

  struct Arrival {
    wire::Block block;
    double pull_began = 0;
    double pull_ended = 0;
  };

  struct Step {
    int64_t timestep = 0;
    uint64_t memory = 0;
    std::map<uint32_t, CookedBlock> cooked;
    std::vector<Arrival> deferred;  ///< To be cooked again at the step's next briefing.
  };

  void send_orders(const Seat& seat);
  void request(uint32_t rank, wire::Frame frame);
  void vet(TapId tap, const wire::VetRequest& request);
  void pull(const wire::Frame& frame);
  void start_cooking(const Arrival& arrival);
  void finish_cooking(const Arrival& arrival, std::optional<CookedBlock> cooked);
  features::KnowledgePointer knowledge_for(uint64_t step) const;
  void stand_in_for(uint32_t rank);
  void leave(uint64_t end, const std::string& failure);
  void report_fence();

  Station& station_;
  note::Orders orders_;
  uint32_t first_rank_;
  uint32_t seat_count_;
  std::map<uint32_t, Seat> seats_;
  std::map<uint64_t, Step> steps_;
  std::map<Key, wire::Frame> requested_;
  std::set<Key> reading_;
  std::vector<Arrival> pulled_;
  features::KnowledgePointer knowledge_;
  std::optional<wire::Tuning> tuning_;
  std::shared_ptr<Inquiry> inquiry_;
  std::set<std::string> kernels_told_;
  std::optional<SwapRound> round_;
  uint64_t end_reported_ = UINT64_MAX;
};

}  // namespace jitstager::stager
