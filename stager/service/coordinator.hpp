// Stager 0's part in every session: it opens and ends them, and takes each one's steps, in order,
// through deliberation to the team that stores them.
#pragma once

#include <set>

#include "stager/control/commands.hpp"
#include "stager/run/run_state.hpp"
#include "stager/service/council.hpp"
#include "stager/service/share.hpp"

namespace jitstager::stager {

class Coordinator {
 public:
  using Shares = std::map<uint64_t, std::shared_ptr<Share>>;

  Coordinator(Station& station, RunState& run_state, const Shares& shares)
      : station_(station), run_state_(run_state), shares_(shares) {}

  void hear(uint32_t from, note::Note note);
  void halt();
  void advance();

  bool is_halting() const { return halting_; }
  bool has_sessions() const { return !sessions_.empty(); }
  bool has_had_sessions() const { return last_session_ > 0; }
  /// Whether some stream has lost a tap, and is to be waited for.
  bool awaits_lost_taps() const { return !awaited_.empty(); }
  Json status() const;
  /// Throws UsageError for a stream that the run does not have.
  void adjust(const Adjustment& adjustment);

  // ---- For swaps ----

  /// While held, no session opens.
  void hold_joins(bool held) { joins_held_ = held; }
  /// Nothing unless the stream is open.
  std::optional<uint64_t> session_of(const std::string& stream) const;
  /// The step after the latest that is known to have been started.
  uint64_t frontier(const std::string& stream) const;
  /// Whether the stream's taps were cut off, and may be spilling under the orders that they had.
  bool has_lost_taps(const std::string& stream) const { return cut_off_.contains(stream); }
  uint32_t ranks_of(const std::string& stream) const;
  /// Sends the stream's versions to its taps, and with a non-zero `swap` asks for their fences.
  void send_orders(const std::string& stream, uint64_t swap, KnownSimulation simulation = {});

 private:
  struct Session {
    std::string stream;
    uint32_t ranks = 0;
    size_t stagers = 0;  ///< Those that have taps of it.
    uint64_t first_step = 0;
    uint64_t first_local_step = 0;
    uint64_t next_step = 0;  ///< The oldest that is not settled.
    uint64_t end = UINT64_MAX;
    std::map<uint64_t, int64_t> beyond;
    std::set<uint32_t> left;
    std::string failure;
    std::map<uint64_t, std::map<uint32_t, StepMetadata>>
        metadata_by_stager;  ///< By step and stager.
    /// Likewise, for the steps that some stager would write as their blocks come.
    std::map<uint64_t, std::map<uint32_t, std::optional<StepMetadata>>> counts;
    std::optional<Reservation> early;  ///< The oldest step's, if it is so written.
    bool storing = false;              ///< A job for the oldest step is under way.
    std::shared_ptr<FeatureCoordinator> council;
    bool is_resumed = false;
  };

  void open(const note::Join& join);
  void leave(uint64_t id, Session& session, uint32_t from, const note::Leave& leave);
  void deliberate(uint64_t id, Session& session);
  void hear(uint64_t id, Session& session, uint32_t from, const note::Counted& counted);
  void reserve_early(uint64_t id, Session& session);
  void store(uint64_t id, Session& session, StoreRequest request);
  wire::Version version_for(const Session& session, uint64_t step) const;
  PlacementSetting& wish_for(const std::string& stream);
  void trim(const std::string& stream);
  void settle(uint64_t id, Session& session, bool is_stored);
  /// Runs work on the journal that the main thread must not wait for, and reports its failure.
  void write_later(std::function<void()> work);
  void fail(Session& session, const std::string& cause);
  void close(uint64_t id, const Session& session);

  Station& station_;
  RunState& run_state_;
  const Shares& shares_;
  bool trim_failed_ = false;
  std::map<uint64_t, Session> sessions_;
  uint64_t last_session_ = 0;
  std::map<std::string, uint64_t> last_ended_;
  std::map<std::string, files::StepSummary> last_stored_;
  std::map<std::string, PlacementSetting> options_;  ///< By stream; "" for those yet to open.
  std::set<std::string> cut_off_;
  std::set<std::string> awaited_;
  std::vector<note::Join> joins_;
  bool joins_held_ = false;
  bool halting_ = false;
};

}  // namespace jitstager::stager
