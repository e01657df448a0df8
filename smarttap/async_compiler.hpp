// Compiles kernels on a background thread, so that each step's is ready when the step begins.
#pragma once

#include <atomic>
#include <cmath>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "jit/bound_cell_kernel.hpp"
#include "jit/setup.hpp"
#include "smarttap/swap_follower.hpp"

namespace jitstager::tap {

/// A version of the operator, ready to run.
struct BoundKernel {
  uint32_t version = 0;
  uint64_t first_step = 0;  ///< The stream's index of the tap's first step.
  std::shared_ptr<const jit::Kernel> kernel;
  wire::Variant variant;  ///< The variant that `kernel` was compiled for.
  jit::Setup setup;
  std::vector<std::string> tags;
  bool has_window = false;  ///< The operator has --before or --after.

  bool has_trigger() const { return has_window || kernel->compilation().needs.has_trigger; }
};

/// What the progress thread needs to make a pass over a raw block that it holds.
struct HeldKernel {
  std::shared_ptr<const jit::Kernel> kernel;  ///< Null if it cannot do so now.
  bool must_wait = false;                     ///< In that case, whether it can later.
  wire::Version version;
  uint64_t first_step = 0;
  std::shared_ptr<const wire::Layout> layout;
  features::FeaturesPointer features;
  bool same_step = false;
};

/// What a tap is to do with an array's cells in one step.
struct CellTreatment {
  bool is_changed = false;  ///< The array is known to have a snippet or a region.
  std::shared_ptr<const jit::BoundCellKernel> bound_kernel;  ///< Null if the cells go raw.
  uint32_t version = 0;
  uint64_t step = 0;  ///< The stream's index.
  bool morphs = false;
};

/// Thread-safe.
class AsyncCompiler {
 public:
  using LayoutPointer = std::shared_ptr<const wire::Layout>;

  /// `wake_progress_thread` is called when take_vet_requests() or is_waiting() has something new.
  AsyncCompiler(uint32_t rank, std::function<void()> wake_progress_thread);
  ~AsyncCompiler();

  // ---- For the simulation's thread ----

  void start_step(uint64_t step, int64_t timestep);
  /// Returns the kernel for a step, or null if the block must go raw. `remark` then gets the
  /// reason, unless the kernel is merely late or the run has chosen to cook at the stagers.
  std::shared_ptr<const BoundKernel> bound_kernel_for(uint64_t step, const LayoutPointer& layout,
                                                      const wire::StepInfo& info,
                                                      std::string& remark);

  CellTreatment treatment_for(uint64_t step, const grid::Array& array, const wire::StepInfo& info);
  /// Waits to learn the stream's index of the tap's first step, and throws if it cannot.
  uint64_t first_step();

  // ---- For the progress thread ----

  /// Without stagers no feature sets come, so operators that need them leave their blocks raw.
  void configure(const wire::TapSettings& settings, bool has_stagers);
  HeldKernel kernel_for_held(uint64_t step, const wire::Schema& columns,
                             const wire::StepInfo& info);
  void learn(features::FeatureSet feature_set);
  void tune(const wire::Tuning& tuning);
  std::optional<wire::Fence> follow(wire::OperatorSchedule operator_schedule);
  std::vector<wire::VetRequest> take_vet_requests();
  void accept(const wire::VetResult& result);
  /// Call it when no more operator schedules or vetting results will come.
  void stop_waiting();
  /// Forgets what was asked of earlier stagers and not answered.
  void start_over();
  /// From now on, held blocks wait for a feature set that has come over the new link. A pass with
  /// an earlier one would be out of step with the stagers, who begin again with the first pass.
  void note_new_link();
  /// Whether the simulation is waiting for a kernel or a feature set.
  bool is_waiting() const { return waiting_; }

  /// Waits for a compilation under way, and starts no more.
  void stop();

 private:
  struct Entry {
    enum class State { unasked, asked, vetted, compiling, done };

    uint64_t ticket = 0;
    std::string identity;
    jit::KernelPlan plan;
    State state = State::unasked;
    std::shared_ptr<const jit::Kernel> kernel;  ///< Null when done, if the operator does not fit.
    std::string problem;
    double ask_again_at = HUGE_VAL;  ///< Set if the stager's compiler has failed.
  };
  using EntryPointer = std::shared_ptr<Entry>;

  bool is_settled(uint64_t step);
  /// Returns false if the wait has timed out.
  bool wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_over);
  bool is_final(const Entry& entry) const;
  bool awaits_features(uint64_t step) const;
  EntryPointer specialized_for(const wire::Version& version, const jit::Setup& setup);
  EntryPointer request(const wire::Version& version, const wire::Variant& variant);
  EntryPointer request(jit::KernelPlan plan);
  void request_upcoming();
  void compile_loop();

  const uint32_t rank_;
  const std::function<void()> wake_progress_thread_;
  std::atomic<bool> waiting_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  wire::TapSettings settings_;
  SwapFollower follower_;
  features::FeaturesPointer prepared_;
  bool are_features_current_ = false;  ///< `prepared_` has come over the present link.
  wire::Tuning tuning_;
  uint32_t tuned_version_ = 0;  ///< The one that was in use when the tuning came.
  bool has_stagers_ = true;
  bool expecting_answers_ = true;
  bool stopping_ = false;
  LayoutPointer layout_;
  size_t array_operators_ = 0;  ///< Each may need one more kernel in `entries_`.
  uint64_t last_ticket_ = 0;
  std::list<EntryPointer> entries_;  ///< The most recently wanted first.
  bool was_holding_ = false;         ///< The last raw block's operator was one to hold it for.
  std::thread compiler_;

  // The last step's choice, which is nearly always the next step's too.
  EntryPointer entry_;
  EntryPointer specialized_;  ///< The variant of `entry_` that the tuning asks for.
  uint32_t version_ = 0;
  std::shared_ptr<const BoundKernel> bound_kernel_;
};

}  // namespace jitstager::tap
