// A model of one rank of a simulation, and of its tap. It is not the real tap: it follows
// smarttap/progress_thread.cpp and backlog.cpp by hand, under their names, and must be changed when
// they are. Only its SwapFollower is the real class.
#pragma once

#include "smarttap/swap_follower.hpp"
#include "tests/simulator/checker.hpp"

namespace jitstager::simulator {

class FakeService;
class ModelTap;

/// One connection of a tap to its stager.
struct Link {
  uint64_t id = 0;
  ModelTap* tap = nullptr;
  Job* job = nullptr;
  FakeService* stager = nullptr;
  Route to_stager;
  Route to_tap;
  bool is_broken = false;  ///< Nothing more gets through.
};

class ModelTap {
 public:
  ModelTap(Context context, uint32_t simulation, uint32_t rank, uint32_t ranks);

  Process& process() { return process_; }
  uint64_t id() const { return id_; }
  void kill();
  void stall(double seconds) { stalled_until_ = world_.now() + seconds; }
  void break_connection();

  // From the network.
  void receive(const Link& link, const wire::Message& message);
  void note_broken(const Link& link);
  bool is_on(const Link& link) const { return link_ == &link; }

 private:
  enum class Mode : uint8_t { searching, connected, spilling };
  struct Pending {
    wire::Frame frame;
    bool overflows = false;
  };

  // The simulation's thread.
  void open();
  void compute();
  void begin_step();
  /// Returns false if the tap's memory is full.
  bool try_to_end_step();

  // The progress thread.
  void beat();
  void turn();
  void search();
  void speak();
  void connect(const wire::OperatorSchedule& schedule);
  void handle(const wire::Message& message);
  void check_deadlines();
  void give_up(const std::string& reason);
  void drop_link();
  void send(wire::Message message);
  void number_steps_alone();
  void spill_all();

  // The backlog.
  void spill(const std::function<bool(const Pending&)>& chosen);
  wire::Frame block(uint64_t step) const;
  void forget_stored(wire::StepRange steps);
  void settle(uint64_t end);
  void free_block(uint64_t step);

  Context context_;
  World& world_;
  Disk& disk_;
  Process process_;
  uint64_t id_;
  uint32_t rank_;
  uint32_t ranks_;

  std::optional<wire::Frame> begun_;   ///< The step that the simulation is in.
  std::optional<uint64_t> cooked_as_;  ///< For the checker: its number, if the tap cooks it.
  bool is_closing_ = false;
  std::optional<double> waiting_since_;
  double stalled_until_ = 0;
  double last_relief_ = 0;  ///< For the checker: when the tap last connected or freed a block.

  Mode mode_ = Mode::searching;
  Link* link_ = nullptr;
  bool has_link_failed_ = false;
  bool has_told_waiting_ = false;
  bool has_told_close_ = false;
  bool has_connected_ = false;
  wire::WhenFull when_full_ = wire::WhenFull::wait;
  double last_heard_ = 0;
  double last_progress_ = 0;
  uint64_t next_offer_ = 0;
  uint64_t earlier_steps_ = 0;
  const Job* failed_job_ = nullptr;
  double retry_at_ = 0;
  int failures_ = 0;

  tap::SwapFollower follower_;
  std::optional<uint64_t> features_step_;
  wire::Placement placement_ = wire::Placement::tap;

  // These count steps from the tap's first, which is the stream's `first_step_`.
  std::optional<uint64_t> first_step_;
  bool opens_alone_ = false;
  uint64_t oldest_ = 0;
  uint64_t end_ = 0;
  std::map<uint64_t, Pending> pending_;
  std::set<uint64_t> spilled_;
};

}  // namespace jitstager::simulator
