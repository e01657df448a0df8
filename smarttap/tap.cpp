#include "smarttap/tap.hpp"

#include <fmt/format.h>
#include <algorithm>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/default_arithmetic.hpp"
#include "smarttap/array_reader.hpp"

namespace jitstager::tap {
namespace {

/// This is far beyond any memory, and low enough that no size computed from it overflows. It
/// catches a negative count that was converted to size_t.
constexpr uint64_t max_records = uint64_t{1} << 40;

/// A raw block of at least this many records does not fit the cache.
constexpr uint64_t least_streamed_records = 1 << 16;

/// Copies with streaming stores where the CPU has them, so that the destination is not read first.
/// The caller must fence them.
void copy_past_cache(const char* from, size_t bytes, char* into) {
  size_t done = 0;
#ifdef __SSE2__
  constexpr size_t size = sizeof(__m128i);
  if (reinterpret_cast<uintptr_t>(into) % size == 0) {
    for (; done + size <= bytes; done += size) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(into + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
  }
#endif
  std::memcpy(into + done, from + done, bytes - done);
}

/// Thrown when the tap is full and --when-full says to drop the step, which is not an error.
struct StepDropped : std::exception {};

/// Gives the bits that a kernel gives for a scaled column.
void multiply(std::span<double> values, double scale) {
  const jit::DefaultArithmetic arithmetic;
  for (double& value : values) value = std::isnan(value * scale) ? NAN : value * scale;
}

}  // namespace

Tap::Tap(const Path& out, Identity identity)
    : pool_(wire::TapSettings{}.memory),
      progress_thread_(wire::RunDirectory(out), std::move(identity), pool_),
      last_ended_(posix::wall_time()) {}

void Tap::begin(int64_t timestep, double time) {
  if (pending_) throw UsageError("smarttap_begin was called, but the last step has not been ended");
  pending_ =
      PendingBlock{.step = steps_, .interval_began = last_ended_, .began = posix::wall_time()};
  progress_thread_.kernels().start_step(steps_++, timestep);
  input_.begin(timestep, time);
  arrays_.begin();
  last_records_ = std::exchange(records_, 0);
}

PendingBlock& Tap::open_block() {
  if (!pending_) throw UsageError("no step is open; call smarttap_begin first");
  return *pending_;
}

StepInput& Tap::input() {
  open_block();
  return input_;
}

template <class Copy>
void Tap::marshal(const Copy& copy) {
  if (pending_->dropped) return;
  const double start = posix::steady_time();
  try {
    copy();
  } catch (const StepDropped&) {
    drop(std::string(wire::dropped_when_full_remark));
  } catch (const std::exception& error) {
    drop(error.what());
    throw;
  }
  pending_->blocked += posix::steady_time() - start;
}

void Tap::declare(grid::Array array) { arrays_.declare(std::move(array), open_block()); }

grid::Array& Tap::edit_array(std::string_view name) { return arrays_.edit(name, open_block()); }

const grid::Array& Tap::array(std::string_view name) { return arrays_.find(name, open_block()); }

void Tap::write(const grid::Array& array, const grid::Cells& cells, grid::Order order) {
  try {
    check_slab(array, cells.slab);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("rank {}: {}", progress_thread_.identity().rank, error.what()));
  }
  if (volume(cells.slab) == 0) return;
  input_.freeze_info();
  static const auto schema =
      std::make_shared<const wire::Schema>(wire::Schema{{"cells", wire::Type::u8}});
  PendingBlock::Part& part = pending_->cells;
  marshal([&] {
    part.schema = schema;
    arrays_.write(
        array, cells, order, input_.info(), progress_thread_.kernels(),
        progress_thread_.kernel_time_limit(),
        [&](uint64_t bytes) {
          make_room(part, bytes, last_cell_bytes_, [&part](size_t) { return part.rows; });
        },
        *pending_);
  });
}

void Tap::read_open(std::string_view name, wire::Type type, const grid::Cells& into) {
  check_read(array(name), type, into.slab);
  if (volume(into.slab) > 0) arrays_.read(array(name), into, *pending_);
}

void Tap::set_origin(double began, double interval_began) {
  open_block();
  if (!std::isfinite(began + interval_began)) throw UsageError("the times must be finite");
  pending_->began = began;
  pending_->interval_began = interval_began;
}

void Tap::chunk(uint64_t count) {
  input().freeze();
  take(count, false);
}

void Tap::end(uint64_t count, wire::LazyColumns* lazy) {
  input();
  std::exception_ptr failure;
  try {
    take(count, true, lazy);
  } catch (...) {
    failure = std::current_exception();
  }
  if (records_ == 0 && !pending_->dropped) {
    const auto& layout = input_.layout();
    pending_->raw.schema = {layout, &layout->columns};
  }
  hand_over();
  if (failure) std::rethrow_exception(failure);
  progress_thread_.report_loss();
}

void Tap::mark_phase(bool computes) {
  if (const auto phases = phase_predictor_.mark(computes, posix::wall_time()))
    progress_thread_.report_phases(*phases);
}

bool Tap::drop_open_step(const std::string& reason) {
  if (!pending_) return false;
  drop(reason);
  hand_over();
  return true;
}

void Tap::hand_over() {
  if (pending_->cells.rows > 0) last_cell_bytes_ = pending_->cells.rows;
  progress_thread_.submit(std::move(*std::exchange(pending_, std::nullopt)), input_.info());
  last_ended_ = posix::wall_time();
}

void Tap::take(uint64_t count, bool is_last, wire::LazyColumns* lazy) {
  if (count == 0) return;
  marshal([&] {
    if (count > max_records) throw UsageError("the count of records is impossibly large");
    input_.check_pointers();
    const auto& layout = input_.layout();
    if (!cook(count, layout, is_last, lazy)) {
      if (lazy != nullptr) lazy->load_columns(std::vector(layout->columns.size(), true));
      copy_raw(count, layout);
    }
    records_ += count;
  });
}

std::optional<uint64_t> Tap::likely_records() const {
  return input_.is_frozen() ? std::optional(last_records_) : std::nullopt;
}

bool Tap::cook(uint64_t count, const std::shared_ptr<const wire::Layout>& layout, bool is_last,
               wire::LazyColumns* lazy) {
  PendingBlock& pending = *pending_;
  if (records_ == 0) {
    pending.bound_kernel = progress_thread_.kernels().bound_kernel_for(
        pending.step, layout, input_.info(), pending.remark);
    pending.layout = layout;
    kernel_time_limit_ = progress_thread_.kernel_time_limit();
  }
  if (!pending.bound_kernel || pending.raw.schema || layout != pending.layout) return false;
  const jit::Kernel& kernel = *pending.bound_kernel->kernel;
  // BATCH must see the whole block, and earlier tiles are gone by the time the last one comes.
  if (kernel.compilation().has_batch && !is_last) return false;

  PendingBlock::Part& part = pending.cooked;
  part.schema = {pending.bound_kernel->kernel, &kernel.compilation().buffers};
  const auto rows_in = [&](size_t column) { return kernel.rows_in(column, pending.progress); };
  make_room(part, count, likely_records(), rows_in);
  const std::vector<const char*>& arrays =
      lazy != nullptr
          ? lazy_input_.prepare(*lazy, *layout, input_.arrays(), count, kernel.compilation())
          : input_.arrays();
  const double start = posix::steady_time();
  const jit::KernelContext context = pending.bound_kernel->setup.context(
      pending.bound_kernel->first_step + pending.step, input_.info());
  const bool finished = kernel.run(context, arrays, count, part.buffer->columns(),
                                   start + kernel_time_limit_ - pending.kernel_cost.kernel_seconds,
                                   scratch_, pending.progress);
  pending.kernel_cost.kernel_seconds += posix::steady_time() - start;
  for (size_t c = 0; c < part.schema->size(); ++c)
    part.buffer->note_written(c, rows_in(c) + (finished ? 0 : count));
  part.rows = pending.progress.kept;
  if (finished && lazy != nullptr)
    lazy_input_.finish(*lazy, part.buffer->columns(), count, part.rows);
  if (finished && pending.kernel_cost.tests.empty())
    pending.kernel_cost.tests = kernel.time_tests(context, arrays, count, scratch_);
  if (finished) return true;

  pending.remark = "its kernel ran past the time limit";
  if (records_ == 0) pool_.release_unsent(std::exchange(part, {}).buffer);
  return false;
}

void Tap::copy_raw(uint64_t count, const std::shared_ptr<const wire::Layout>& layout) {
  PendingBlock::Part& part = pending_->raw;
  part.schema = {layout, &layout->columns};
  make_room(part, count, likely_records(), [&part](size_t) { return part.rows; });
  const double start = posix::steady_time();
  // Copy in tiles, so that an array of structs is read from memory once and not once for each
  // column.
  constexpr uint64_t tile = 128;
  constexpr uint64_t tiles_ahead = 2;
  const bool streams = count >= least_streamed_records;
  alignas(64) std::array<char, tile * sizeof(double)> cached;
  for (uint64_t first = 0; first < count; first += tile) {
    for (size_t c = 0; c < layout->columns.size(); ++c) {
      const wire::Type type = layout->columns[c].type;
      const auto [array, offset, stride, scale] = layout->access[c];
      const uint64_t rows = std::min(tile, count - first);
      char* into = part.buffer->columns()[c] + (part.rows + first) * width(type);
      const char* from = input_.arrays()[array] + offset + static_cast<int64_t>(first) * stride;
      const size_t bytes = rows * width(type);
      const bool is_streamed = streams && type != wire::Type::text;
      // The CPU's own prefetcher does not keep up with so many short runs. Each column asks for its
      // share of a later tile of its array.
      if (is_streamed && stride > 0 && first + (tiles_ahead + 1) * tile <= count) {
        const auto in_record = static_cast<int64_t>(offset) % stride;
        const char* later =
            from - in_record +
            static_cast<int64_t>(tile) * (static_cast<int64_t>(tiles_ahead) * stride + in_record);
        for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(later + at);
      }
      if (!is_streamed || scale != 1 || std::cmp_not_equal(stride, width(type))) {
        char* packed = is_streamed ? cached.data() : into;
        wire::pack_values(type, from, stride, rows, packed);
        if (scale != 1) multiply({reinterpret_cast<double*>(packed), rows}, scale);
        from = packed;
      }
      if (is_streamed) copy_past_cache(from, bytes, into);
    }
  }
  if (streams) std::atomic_thread_fence(std::memory_order_seq_cst);
  part.rows += count;
  for (size_t c = 0; c < layout->columns.size(); ++c) part.buffer->note_written(c, part.rows);
  pending_->kernel_cost.copy_seconds += posix::steady_time() - start;
}

void Tap::make_room(PendingBlock::Part& part, uint64_t more_rows, std::optional<uint64_t> likely,
                    const std::function<uint64_t(size_t)>& rows_in) {
  uint64_t held = 0;
  for (size_t c = 0; c < part.schema->size(); ++c) held = std::max(held, rows_in(c));
  const uint64_t needed = held + more_rows;
  if (part.buffer && needed <= part.buffer->capacity()) return;
  const uint64_t rows = likely ? std::max({needed, 2 * held, *likely}) : needed;
  const double start = posix::steady_time();
  std::unique_ptr<Buffer> larger = progress_thread_.acquire(*part.schema, rows, *pending_);
  if (!larger) throw StepDropped();
  pending_->kernel_cost.stalled += posix::steady_time() - start;
  for (size_t c = 0; part.buffer && c < part.schema->size(); ++c) {
    std::copy_n(part.buffer->columns()[c], rows_in(c) * width((*part.schema)[c].type),
                larger->columns()[c]);
  }
  part.buffer = std::move(larger);
}

void Tap::drop(const std::string& reason) {
  pending_->cooked = {};
  pending_->raw = {};
  pending_->cells = {};
  pending_->manifest.writes.clear();
  pending_->dropped = true;
  pending_->remark = reason;
}

}  // namespace jitstager::tap
