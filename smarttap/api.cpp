// The C interface: checks arguments, and turns exceptions into codes and messages.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <set>

#include "formats/posix/process.hpp"
#include "smarttap/handle.hpp"
#include "smarttap/job_id.hpp"
#include "smarttap/private_api.hpp"
#include "smarttap/transport/channel.hpp"

using namespace jitstager;
using namespace jitstager::tap;

namespace {

/// A program that exits without closing its taps would lose the steps in flight.
class OpenTaps {
 public:
  static OpenTaps& instance() {
    static auto* const taps = new OpenTaps;
    return *taps;
  }

  void add(Tap* tap) {
    // LLVM is loaded after close_all is registered, so exit() tears it down first. Only a thread's
    // own destructors run earlier than that.
    struct BeforeExit {
      ~BeforeExit() {
        if (jitstager::posix::thread_id() == ::getpid())
          instance().for_each([](Tap& open) { open.progress_thread().kernels().stop(); });
      }
    };
    thread_local const BeforeExit before_exit;
    const std::scoped_lock lock(mutex_);
    taps_.insert(tap);
  }
  void remove(Tap* tap) {
    const std::scoped_lock lock(mutex_);
    taps_.erase(tap);
  }

 private:
  OpenTaps() {
    std::atexit(close_all);
    // A forked child has none of the threads of its parent's taps, but may open taps of its own.
    ::pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] {
                       instance().taps_.clear();
                       instance().mutex_.unlock();
                     });
  }

  /// This may be one rank's exit on an error, so the others are not waited for long.
  static void close_all() {
    instance().for_each([](Tap& open) { open.progress_thread().close(3); });
  }

  void for_each(void (*action)(Tap&)) {
    const std::scoped_lock lock(mutex_);
    try {
      for (Tap* tap : taps_) action(*tap);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell
    }
  }

  std::mutex mutex_;
  std::set<Tap*> taps_;
};

wire::Vector3 vector3(const double* values, const char* what) {
  return {*given(values, what), values[1], values[2]};
}

}  // namespace

int jitstager::tap::fork_count() {
  static std::atomic<int> forks = 0;
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

int smarttap_open(smarttap** tap, const char* stream, int rank, int ranks) {
  if (tap == nullptr) return attempt(nullptr, [] {});
  *tap = new (std::nothrow) smarttap;
  return attempt(*tap, [&] {
    const char* out = std::getenv("JITSTAGER_OUT");
    if (out == nullptr || *out == '\0') return;
    wire::check_stream_name(given(stream, "the stream's name"));
    if (rank < 0 || rank >= ranks) throw UsageError("the rank must be from 0 to ranks - 1");
    posix::reserve_standard_descriptors();
    (*tap)->tap = std::make_unique<Tap>(
        out, Identity{stream, static_cast<uint32_t>(rank), static_cast<uint32_t>(ranks),
                      transport::random_id(), jitstager::tap::job_id(ranks)});
    (*tap)->reader = std::make_unique<ArrayReader>(wire::RunDirectory(out), stream);
    OpenTaps::instance().add((*tap)->tap.get());
  });
}

int smarttap_active(const smarttap* tap) {
  return tap != nullptr && tap->tap && !tap->is_inherited() ? 1 : 0;
}

int smarttap_reserve(smarttap* tap, size_t bytes) {
  return with_tap(tap, [&](Tap& open) { open.progress_thread().reserve(bytes); });
}

int smarttap_begin(smarttap* tap, int64_t timestep, double time) {
  return with_tap(tap, [&](Tap& open) { open.begin(timestep, time); });
}

int smarttap_origin(smarttap* tap, double began, double interval_began) {
  return with_tap(tap, [&](Tap& open) { open.set_origin(began, interval_began); });
}

int smarttap_field(smarttap* tap, const char* name, smarttap_type type, const void* first,
                   ptrdiff_t stride) {
  return with_tap(tap, [&](Tap& open) {
    open.input().set_field(given(name, "the column's name"), type_of(type), first, stride);
  });
}

int smarttap_unit(smarttap* tap, const char* column, double unit_si, const double dimension[7]) {
  return with_tap(tap, [&](Tap& open) {
    if (!std::isfinite(unit_si) || unit_si <= 0) throw UsageError("unit_si must be above zero");
    wire::Column& described = open.input().column(given(column, "the column's name"));
    described.unit_si = unit_si;
    if (dimension != nullptr) std::copy_n(dimension, 7, described.dimension.begin());
  });
}

int smarttap_scale(smarttap* tap, const char* column, double factor) {
  return with_tap(
      tap, [&](Tap& open) { open.input().set_scale(given(column, "the column's name"), factor); });
}

int smarttap_openpmd_name(smarttap* tap, const char* column, const char* record) {
  return with_tap(tap, [&](Tap& open) {
    wire::check_column_name(given(record, "the record's name"));
    open.input().column(given(column, "the column's name")).openpmd_name = record;
  });
}

int smarttap_units(smarttap* tap, const char* style) {
  return with_tap(tap, [&](Tap& open) {
    wire::check_column_name(given(style, "the unit style"));
    open.input().edit_info().units = style;
  });
}

int smarttap_box(smarttap* tap, const double lo[3], const double hi[3], const double tilt[3],
                 const char* boundary) {
  return with_tap(tap, [&](Tap& open) {
    open.input().edit_info().box =
        wire::Box::bounded(vector3(lo, "lo"), vector3(hi, "hi"),
                           tilt != nullptr ? std::optional(vector3(tilt, "tilt")) : std::nullopt,
                           given(boundary, "the boundary"));
  });
}

int smarttap_cell(smarttap* tap, const double origin[3], const double vectors[9],
                  const char* boundary) {
  return with_tap(tap, [&](Tap& open) {
    open.input().edit_info().box = wire::Box::general(
        vector3(origin, "origin"),
        {vector3(vectors, "vectors"), vector3(vectors + 3, "b"), vector3(vectors + 6, "c")},
        given(boundary, "the boundary"));
  });
}

int smarttap_attribute(smarttap* tap, const char* name, double value) {
  return with_tap(tap,
                  [&](Tap& open) { open.input().set_attribute({given(name, "the name"), value}); });
}

int smarttap_text_attribute(smarttap* tap, const char* name, const char* value) {
  return with_tap(tap, [&](Tap& open) {
    open.input().set_attribute({given(name, "the name"), 0, given(value, "the value")});
  });
}

int smarttap_chunk(smarttap* tap, size_t count) {
  return with_tap(tap, [&](Tap& open) { open.chunk(count); });
}

int smarttap_end(smarttap* tap, size_t count) {
  return with_tap(tap, [&](Tap& open) { open.end(count); });
}

int smarttap_private_end_lazily(smarttap* tap, size_t count,
                                jitstager::wire::LazyColumns& columns) {
  return with_tap(tap, [&](Tap& open) { open.end(count, &columns); });
}

int smarttap_abandon(smarttap* tap, const char* reason) {
  return with_tap(tap, [&](Tap& open) {
    if (!open.drop_open_step(std::string(given(reason, "the reason")).substr(0, 1000)))
      throw UsageError("no step is open; call smarttap_begin first");
  });
}

int smarttap_phase(smarttap* tap, smarttap_phase_kind phase) {
  return with_tap(tap, [&](Tap& open) { open.mark_phase(phase == SMARTTAP_COMPUTE); });
}

int smarttap_flush(smarttap* tap) {
  return with_tap(tap, [](Tap& open) {
    open.progress_thread().flush();
    open.progress_thread().report_loss();
  });
}

int smarttap_close(smarttap* tap) {
  // As from an exit handler. The stream is the parent's, and its memory is shared with the parent.
  if (tap != nullptr && tap->is_inherited()) return SMARTTAP_OK;
  if (tap != nullptr && tap->reader) {
    tap->reader->cancel();
    for (auto& [request, read] : tap->reads) read.thread.join();
  }
  bool stopped = false;
  const int code = with_tap(tap, [&stopped](Tap& open) {
    OpenTaps::instance().remove(&open);
    const bool dropped = open.drop_open_step("the tap was closed before smarttap_end");
    open.progress_thread().close(INFINITY);
    stopped = true;
    if (dropped) throw UsageError("a step was begun but not ended, and is lost");
    open.progress_thread().report_loss();
  });
  // A progress thread that hangs in a dead file system cannot be joined, so its tap must stay.
  if (tap != nullptr && (stopped || !tap->tap)) delete tap;
  return code;
}

const char* smarttap_error(const smarttap* tap) {
  return (tap != nullptr ? tap->error : thread_error).c_str();
}

int smarttap_interval_requested(smarttap* tap) {
  return smarttap_active(tap) != 0 ? tap->tap->progress_thread().requested_interval() : 0;
}

int smarttap_stop_requested(smarttap* tap) {
  return smarttap_active(tap) != 0 && tap->tap->progress_thread().is_asked_to_stop() ? 1 : 0;
}

const char* smarttap_warning(smarttap* tap) {
  std::optional<std::string> warning;
  if (smarttap_active(tap) != 0) warning = tap->tap->progress_thread().take_warning();
  if (!warning) return nullptr;
  tap->warning = std::move(*warning);
  return tap->warning.c_str();
}
