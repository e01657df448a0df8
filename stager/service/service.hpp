// A stager's main loop. It turns what comes from taps, other stagers, clients and the workers into
// events for the StagerProtocol, and carries out the actions that come back. It decides nothing
// itself.
#pragma once

#include "formats/posix/process.hpp"
#include "smarttap/transport/call.hpp"
#include "stager/control/command_server.hpp"
#include "stager/service/leader_work.hpp"
#include "stager/service/watchdog.hpp"

namespace jitstager::stager {

/// What clients send to a command socket. Each stager takes the first five, and stager 0 takes all.
using ClientRequest = std::variant<Fetch, FetchCells, grid::ReadRequest, FetchRaw, ReleaseRaw,
                                   Await, transport::Attach, Change, Adjustment, MaintenanceJob,
                                   Stop, StopSimulation, ChangeInterval, FireTrigger, Status>;

class Service {
 public:
  /// What the stager has set up as it started.
  struct Resources {
    const Launch& launch;
    KernelCache& kernels;
    StagerGroup& group;
    Watchdog& watchdog;
    transport::Endpoint& endpoint;
    RunState* run_state;  ///< Only stager 0 has it.
    posix::Child* relay;  ///< The process that feeds this stager from another run, if there is one.
    double clock_offset;  ///< From this host's wall time to the run's, which is stager 0's.
  };

  /// Collective. `contact` is what stager 0 publishes, less the port.
  Service(const Resources& resources, wire::Contact contact, Stack stack);
  ~Service();

  /// Returns the exit status.
  int run();

 private:
  /// Returns whether anything has come.
  bool receive(double seconds);
  void watch_processes();
  /// Returns how many there were, counting those that came of the actions.
  size_t handle_events();
  double longest_wait(double since_last_event) const;

  void run(const action::ToTap& send);
  void run(const action::ToStager& send);
  void run(const action::Report& report);
  void run(const action::SetLimits& set);
  void run(const action::Reschedule& reschedule);
  void run(const action::Exit& exit);
  void run(const action::Store& store);
  void run(const action::RunMaintenance& maintenance);
  void run(const action::AnswerCommand& answer);
  /// This stager's end of the collective job with this number.
  Communicator communicator(uint64_t job);

  // These two run on a connection's thread, and the rest on the main one.
  CommandReply answer(std::string_view message, const KeepAlive& keep_alive);
  Json await_answer(std::future<Json> answer, const KeepAlive& keep_alive) const;
  void obey(uint64_t command, const ClientRequest& request);
  ChangeInterval::Reply request_interval(const ChangeInterval& change);
  void adjust(uint64_t command, const Adjustment& adjustment);
  /// Answers a command with what `result` returns or throws.
  void finish(uint64_t command, const std::function<Json()>& result);

  Resources own_;
  const Launch& launch_;
  std::string provider_;
  StagerProtocol protocol_;
  TapServer taps_;
  SubscriberCache subscribers_;
  RawSteps raw_steps_;
  WriteQueue write_queue_;
  Mailbox mailbox_;
  Storer storer_;  ///< Only the storing worker uses it.
  Workers workers_;
  BlockStore blocks_;
  std::optional<LeaderWork> leader_work_;

  std::mutex sockets_mutex_;
  std::vector<transport::Address> sockets_;  ///< Every stager's command socket.
  std::optional<CommandServer> command_server_;
  std::map<uint64_t, std::shared_ptr<std::promise<Json>>> commands_;  ///< Those yet to be answered.
  uint64_t last_command_ = 0;
  bool has_asked_to_halt_ = false;
  bool has_warned_of_trim_ = false;
  std::optional<int> status_;
};

}  // namespace jitstager::stager
