// Stager 0's part in the run as a whole: it opens and ends the sessions, passes them their events,
// and decides when the stagers end.
#pragma once

#include "stager/protocol/swap_coordinator.hpp"

namespace jitstager::stager {

class Leader {
 public:
  Leader(const Launch& launch, Outbox& out, double now);

  /// Null unless it is open. Late messages and results may name a session that has ended.
  LeaderSession* session(uint64_t id);
  const std::map<std::string, LeaderSession>& sessions() const { return streams_.open; }
  SwapCoordinator& swaps() { return swaps_; }
  bool has_closed_run() const { return has_closed_run_; }

  void hear(const peer::Join& join) { joins_.push_back(join); }
  void on(const event::ResumePointFound& found);
  void on(const event::PlacementWanted& wanted);
  void on(const event::RequestWanted& wanted);
  void on(const event::TriggerWanted& wanted);
  void halt(bool has_failed);
  /// Starts whatever can start now.
  void advance(double now);
  /// Halts the run if no more taps can be expected, and closes it once all is stored.
  void consider_ending(const event::Tick& tick, double now);

 private:
  PlacementSetting& placement_of(const std::string& stream);

  const Launch& launch_;
  Outbox& out_;
  Streams streams_;
  SwapCoordinator swaps_;
  std::vector<peer::Join> joins_;
  std::map<std::string, uint64_t> last_ended_;          ///< Each stream's last session.
  std::map<std::string, PlacementSetting> placements_;  ///< By stream; "" for those yet to open.
  std::set<std::string>
      awaited_;       ///< Streams that have lost a tap, and are expected to open again.
  double last_open_;  ///< When a session last was open.
  bool is_halting_ = false;
  bool has_failed_ = false;
  bool has_closed_run_ = false;
};

}  // namespace jitstager::stager
