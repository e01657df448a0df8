// One stager's part of a session. It admits its share of the taps, has their blocks pulled and
// cooked, reports each step to stager 0, and releases the taps once the step is settled.
#pragma once

#include "stager/protocol/quantile_round.hpp"
#include "stager/protocol/tap_table.hpp"

namespace jitstager::stager {

class ShardSession {
 public:
  enum class Admission : uint8_t { admitted, dismissed, later };

  ShardSession(const peer::Open& session, const Launch& launch, Scheduler& scheduler, Outbox& out);

  const std::string& stream() const { return taps_.session().stream; }
  bool has_lost_a_tap() const { return has_lost_a_tap_; }
  /// How far this stager's blocks of the oldest step have come.
  StepState oldest_step() const;

  // From the taps.
  Admission admit(const event::TapConnected& tap);
  void hear(uint32_t rank, wire::Message message, double now);
  void lose(uint32_t rank, const std::string& reason);
  void lose_all(const std::string& reason);

  // From stager 0.
  void on(const peer::NewOperators& operators, double now);
  void on(const peer::FeaturesReady& ready, double now);
  void on(const peer::CountRanges& question, double now);
  void on(const peer::Tuned& tuned, double now);
  void on(const peer::Requested& requested, double now);
  void on(const peer::Decided& decided, double now);
  void on(const peer::Hurry& hurry, double now);
  void on(const peer::Place& place, double now);
  void on(const peer::Store& store, double now);
  void on(const peer::Settled& settled, double now);
  void halt();
  /// Nothing may be called after this.
  void end(const peer::End& end);

  // From the scheduler and the driver.
  void pull(const Grant& grant);
  void on(const event::Pulled& pulled, double now);
  void on(const event::Cooked& cooked, double now);
  void on(const event::ValuesCounted& counted, double now);
  void on(const event::BlockWritten& written, double now);
  /// Starts whatever can start now.
  void advance(double now);

 private:
  struct Step {
    int64_t timestep = 0;
    /// The blocks that have not all come, by rank. The frame goes to the driver with the first
    /// grant.
    std::map<uint32_t, std::optional<wire::Frame>> unpulled;
    /// For a block that its tap holds, this has the tap's report until the block has come.
    std::map<uint32_t, event::Cooked> cooked;
    bool is_reported_as_held =
        false;  ///< Stager 0 has the cooked step's metadata, and awaits the blocks.
    std::set<uint32_t>
        awaiting_features;  ///< These are cooked, or cooked again, when features come.
    /// Each offered block's rows and columns, while the blocks may be written as they are pulled.
    std::map<uint32_t, StepMetadata> offered;
    std::optional<Reservation> reservation;
    std::map<uint32_t, uint64_t> first_rows;  ///< Of the blocks that have yet to be written so.
  };

  uint64_t session() const { return taps_.session().session; }
  uint64_t first_step() const { return taps_.session().start.first_step; }
  void take_offer(uint32_t rank, wire::Frame frame, double now);
  void take_held(uint32_t rank, const wire::Held& held);
  void report_offered(uint64_t index);
  void report_cooked(Step& step);
  void write_early(uint64_t index, uint32_t rank);
  void hurry_for(uint32_t rank);
  features::FeaturesPointer features_for(uint64_t step) const;
  void count_in_place_of(uint32_t rank);
  void leave(uint64_t end, const std::string& failure, bool lost_a_tap = false);

  const Launch& launch_;
  Scheduler& scheduler_;
  Outbox& out_;
  TapTable taps_;
  std::map<uint64_t, Step> steps_;
  uint64_t oldest_;                                     ///< The first step that is not settled.
  std::vector<std::pair<uint64_t, uint32_t>> to_cook_;  ///< Steps and ranks.
  features::FeaturesPointer features_;
  std::optional<wire::Tuning> tuning_;
  std::optional<QuantileRound> quantile_round_;
  std::set<std::string> kernels_sent_;  ///< The hashes of those whose C stager 0 has journalled.
  std::set<uint32_t> waiting_ranks_;    ///< Their simulations are blocked on the stagers.
  uint64_t hurry_sent_ = 0;
  std::optional<uint64_t> end_sent_;
  bool has_lost_a_tap_ = false;
  std::optional<wire::SimulationRequests> requests_;
};

}  // namespace jitstager::stager
