// A stager's main loop: it routes taps' messages and stagers' notes, and decides when to end.
#pragma once

#include "smarttap/transport/call.hpp"
#include "stager/service/swap_desk.hpp"
#include "stager/service/watchdog.hpp"

namespace jitstager::stager {

class Service {
 public:
  /// `contact` is what stager 0 publishes, less the port.
  /// `relay` is the process that feeds this stager from another run, if there is one.
  Service(Station& station, Watchdog& watchdog, wire::Contact contact, posix::Child* relay);
  ~Service();

  /// Returns the exit status.
  int run();

 private:
  /// Stager 0's parts.
  struct Leader {
    Leader(Station& station, RunState& run_state, const Coordinator::Shares& shares)
        : run_state(run_state),
          coordinator(station, run_state, shares),
          swaps(station, run_state, coordinator) {}

    RunState& run_state;
    Coordinator coordinator;
    SwapCoordinator swaps;
    double last_open = 0;  ///< When a session last was.
    bool said_exit = false;
  };

  struct Seated {
    uint64_t session;
    uint32_t rank;
  };

  bool turn(double seconds);
  void hear_tap(TapServer::Event event);
  void hear_stager(uint32_t from, note::Note note);
  void join_store(const note::Store& store);
  void follow(const note::OperatorSchedule& operator_schedule);
  void end_session(const note::End& end);
  void seat_waiting_taps();
  /// On a connection's thread.
  CommandReply answer(const std::string& name, const Json& arguments, const KeepAlive& keep_alive);
  Json await_answer(std::future<Json> answer, const KeepAlive& keep_alive) const;
  void watch_relay();
  void obey(const std::shared_ptr<Command>& command);
  void adjust(const std::shared_ptr<Command>& command);
  void reschedule(const Schedule& schedule);
  bool try_to_seat(TapId tap, const wire::Hello& hello);
  void pull();
  void beat();
  void share_overdue();
  /// Who holds the session up; empty if it waits for no rank.
  std::string overdue_in(uint64_t session) const;
  Watchdog::Limits limits() const;
  Json status() const;
  void lead();

  Station& station_;
  Watchdog& watchdog_;
  std::string provider_;
  posix::Child* relay_;
  std::mutex sockets_mutex_;
  std::vector<transport::Address> sockets_;  ///< Every stager's.
  std::unique_ptr<CommandServer> commands_;
  std::unique_ptr<Leader> leader_;
  Coordinator::Shares shares_;
  std::map<TapId, wire::Hello> waiting_;
  std::map<TapId, Seated> seated_;
  std::set<std::string> joining_;
  std::map<std::string, uint64_t> last_ended_;
  double next_beat_ = 0;
  std::map<uint32_t, note::Overdue> overdue_;  ///< By the stager that said so, this one included.
  note::Overdue overdue_told_;
  std::string silence_;  ///< As from the watchdog, at the last heartbeat.
  bool halting_ = false;
  bool asked_to_halt_ = false;
  std::optional<int> status_;
};

}  // namespace jitstager::stager
