// One stager's share of a session: its taps' blocks on their way through admit, pull, cook and
// store.
#pragma once

#include <memory>
#include <set>

#include "stager/service/inquiry.hpp"
#include "stager/service/roster.hpp"

namespace jitstager::stager {

class Share : public std::enable_shared_from_this<Share> {
 public:
  Share(Station& station, const note::OperatorSchedule& operator_schedule);
  ~Share();

  const std::string& stream() const { return roster_.operator_schedule().stream; }

  enum class Seating : uint8_t { seated, dismissed, later };
  Seating seat(TapId tap, const wire::Hello& hello);
  void hear(uint32_t rank, wire::Message message);
  void lose(uint32_t rank, const std::string& reason);

  void lose_all(const std::string& reason);
  bool has_lost_a_tap() const { return has_lost_a_tap_; }
  /// Who among this stager's taps holds the oldest step up, as in "rank 3 to end step 7"; or empty.
  std::string overdue() const;
  void follow(const note::OperatorSchedule& operator_schedule) {
    roster_.follow(operator_schedule);
  }
  void brief(const features::FeatureSet& feature_set);
  void ask(const note::Asked& asked);
  void tune(const wire::Tuning& tuning);
  void pull(const Grant& grant);
  void place(const note::Place& place);
  /// For the team that stores the step, which may be over already if it was a gap.
  LocalData hand_over(uint64_t index);
  void settle(const note::Settled& settled);
  void halt();
  void hurry(const note::Hurry& hurry);
  void end(const note::End& end);

  /// Starts whatever can start now.
  void advance();

 private:
  struct Arrival {
    wire::Block block;
    double pull_began = 0;
    double pull_ended = 0;
    Path scratch;  ///< Where its values go if the stager has no memory for them.
  };

  struct Step {
    int64_t timestep = 0;
    std::map<uint32_t, Arrival> unpulled;
    std::map<uint32_t, CookedBlock> cooked;
    std::vector<Arrival> deferred;         ///< To be cooked again at the step's next feature set.
    std::shared_ptr<QueuedWrites> writes;  ///< Once all are cooked.
    std::map<uint32_t, StepMetadata> counts;  ///< What each request says of its rows.
    /// If blocks are written as they come: where, and what failed. Only `storing` uses the latter.
    std::optional<Reservation> reservation;
    std::map<uint32_t, uint64_t> first_rows;
    std::shared_ptr<std::exception_ptr> write_failure = std::make_shared<std::exception_ptr>();
  };

  uint64_t session() const { return roster_.operator_schedule().session; }
  void request(uint32_t rank, wire::Frame frame);
  void report_count(uint64_t index);
  void queue_writes(const StepMetadata& metadata, Step& step);
  void write_ahead(uint64_t index, uint32_t rank);
  void hurry_for(uint32_t rank);
  void vet(TapId tap, const wire::VetRequest& request);
  void start_cooking(const Arrival& arrival);
  void finish_cooking(const Arrival& arrival, std::optional<CookedBlock> cooked);
  features::FeaturesPointer features_for(uint64_t step) const;
  void stand_in_for(uint32_t rank);
  void leave(uint64_t end, const std::string& failure, bool lost_a_tap = false);

  Station& station_;
  TapTable roster_;
  std::map<uint64_t, Step> steps_;
  std::vector<Arrival> pulled_;
  features::FeaturesPointer prepared_;
  std::optional<wire::Tuning> tuning_;
  std::shared_ptr<QuantileRound> inquiry_;
  std::set<std::string> kernels_told_;
  std::set<uint32_t> waiting_;
  uint64_t oldest_;  ///< The first step that is not settled.
  bool has_lost_a_tap_ = false;
  uint64_t hurry_told_ = 0;
  uint64_t end_reported_ = UINT64_MAX;
};

}  // namespace jitstager::stager
