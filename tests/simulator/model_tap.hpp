// One rank of a simulation, and its tap. The real TapSession and SwapFollower make the tap's
// decisions. This carries them out, as smarttap/progress_thread.cpp and backlog.cpp do.
#pragma once

#include "formats/features/feature_set.hpp"
#include "formats/features/summary.hpp"
#include "smarttap/swap_follower.hpp"
#include "smarttap/tap_session.hpp"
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
  /// Returns false while the step's block stays held for its features, as in HeldBlocks.
  bool work_on_held(uint64_t step);
  bool has_features_for(uint64_t step) const {
    return features_ && features_->step == follower_.index_of(step);
  }
  void cook(wire::Frame& frame, uint32_t version) const;
  void handle(const wire::Message& message);
  template <class Event>
  void tell_session(const Event& event);
  void carry_out(const tap::Action& action);
  wire::Contact contact_of(Job& job);
  uint64_t first_unused_step() const;
  void drop_link();
  void send(wire::Message message);

  // The backlog.
  void spill(wire::StepRange steps);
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

  tap::TapSession session_;
  std::map<std::string, Job*> jobs_;  ///< Those whose contact files it has read, by key.
  Link* link_ = nullptr;
  bool has_link_failed_ = false;
  bool has_told_waiting_ = false;
  bool has_told_close_ = false;
  double last_heard_ = 0;
  double last_freed_ = 0;
  uint64_t earlier_steps_ = 0;

  tap::SwapFollower follower_;
  std::optional<features::FeatureSet> features_;
  bool are_features_current_ = false;  ///< They have come over the present link.
  /// The held block that has last had a pass, and which pass that was.
  std::optional<std::pair<uint64_t, features::Pass>> last_pass_;
  features::RememberedTable remembered_;
  std::optional<uint64_t> remembered_step_;
  wire::Placement placement_ = wire::Placement::tap;

  // These count steps from the tap's first.
  uint64_t end_ = 0;
  uint64_t backlog_end_ = 0;  ///< The blocks from here on are held for their features.
  std::map<uint64_t, Pending> pending_;
  std::set<uint64_t> spilled_;
};

}  // namespace jitstager::simulator
