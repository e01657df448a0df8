// One rank's end of one stream: the work done on the simulation's thread.
#pragma once

#include "smarttap/array_output.hpp"
#include "smarttap/lazy_input.hpp"
#include "smarttap/phase_predictor.hpp"
#include "smarttap/progress_thread.hpp"
#include "smarttap/step_input.hpp"

namespace jitstager::tap {

/// Wrong calls throw UsageError, and failures of the system throw Error.
class Tap {
 public:
  Tap(const Path& out, Identity identity);

  void begin(int64_t timestep, double time);
  void set_origin(double began, double interval_began);
  /// The open step's description.
  StepInput& input();
  void chunk(uint64_t count);
  /// Ends the step even if it throws; the stagers then learn that the block is lost. With `lazy`,
  /// the columns' values are loaded as they are needed.
  void end(uint64_t count, wire::LazyColumns* lazy = nullptr);

  /// If a step is open, ends it as a lost block and returns true.
  bool drop_open_step(const std::string& reason);

  void declare(grid::Array array);
  grid::Array& edit_array(std::string_view name);
  const grid::Array& array(std::string_view name);
  void write(const grid::Array& array, const grid::Cells& cells, grid::Order order);
  void read_open(std::string_view name, wire::Type type, const grid::Cells& into);
  uint64_t steps_ended() const { return steps_ - (pending_ ? 1 : 0); }
  /// Waits to learn the stream's index of the tap's first step, and throws if it cannot.
  uint64_t first_step() { return progress_thread_.kernels().first_step(); }

  void mark_phase(bool computes);

  ProgressThread& progress_thread() { return progress_thread_; }

 private:
  PendingBlock& open_block();
  /// Times a copy, and drops the step if that fails.
  template <class Copy>
  void marshal(const Copy& copy);
  void take(uint64_t count, bool is_last, wire::LazyColumns* lazy = nullptr);
  bool cook(uint64_t count, const std::shared_ptr<const wire::Layout>& layout, bool is_last,
            wire::LazyColumns* lazy);
  void copy_raw(uint64_t count, const std::shared_ptr<const wire::Layout>& layout);
  /// Grows the part's buffer to take `more_rows`. `rows_in` gives the rows that each column has so
  /// far. `likely` is a guess at the whole step's rows, or nullopt if no more will follow.
  void make_room(PendingBlock::Part& part, uint64_t more_rows, std::optional<uint64_t> likely,
                 const std::function<uint64_t(size_t)>& rows_in);
  std::optional<uint64_t> likely_records() const;
  void hand_over();
  void drop(const std::string& reason);

  BufferPool pool_;
  ProgressThread progress_thread_;
  StepInput input_;
  ArrayOutput arrays_;
  PhasePredictor phase_predictor_;
  std::optional<PendingBlock> pending_;
  uint64_t steps_ = 0;
  uint64_t records_ = 0;       ///< The records taken in the open step.
  uint64_t last_records_ = 0;  ///< Those of the step before, as a guess for this one.
  uint64_t last_cell_bytes_ = 0;
  double last_ended_;
  double kernel_time_limit_ = 0;
  jit::Scratch scratch_;
  LazyInput lazy_input_;
};

}  // namespace jitstager::tap
