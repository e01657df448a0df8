// What the files of the C interface share: the handle, and the conversion of exceptions to error
// codes.
#pragma once

#include <future>

#include "formats/posix/error.hpp"
#include "formats/posix/stack.hpp"
#include "smarttap/array_reader.hpp"
#include "smarttap/smarttap.h"
#include "smarttap/tap.hpp"

namespace jitstager::tap {
/// Returns a number that differs between a process and a child that it forks, and costs no system
/// call.
int fork_count();
}  // namespace jitstager::tap

struct smarttap {
  /// A read on a thread of its own.
  struct Read {
    std::future<void> done;
    std::thread thread;
  };

  std::unique_ptr<jitstager::tap::Tap> tap;  ///< Null outside a run, and for a reader.
  std::unique_ptr<jitstager::tap::ArrayReader> reader;
  std::map<int64_t, Read> reads;
  int64_t last_read = 0;
  std::string error;
  std::string warning;
  int forks_when_opened = jitstager::tap::fork_count();

  /// Whether this is a forked child's copy of a handle that has threads, which a fork leaves
  /// behind.
  bool is_inherited() const {
    return (tap || !reads.empty()) && forks_when_opened != jitstager::tap::fork_count();
  }
};

namespace jitstager::tap {

inline thread_local std::string thread_error;

inline void note_error(smarttap* handle, const char* message) {
  try {
    thread_error = message;
    if (handle != nullptr) handle->error = message;
  } catch (const std::bad_alloc&) {
    note_error(handle, "out of memory");  // This text is short enough to need no allocation.
  }
}

template <class Action>
int attempt(smarttap* handle, const Action& action) {
  int code = SMARTTAP_FAILED;
  try {
    if (handle == nullptr) throw UsageError("the tap is NULL");
    if (handle->is_inherited())
      throw UsageError("the tap belongs to the process that opened it, and not to a forked child");
    posix::with_stack_room(action);
    return SMARTTAP_OK;
  } catch (const UsageError& error) {
    code = SMARTTAP_INVALID;
    note_error(handle, error.what());
  } catch (const std::exception& error) {
    note_error(handle, error.what());
  }
  return code;
}

template <class Action>
int with_tap(smarttap* handle, const Action& action) {
  return attempt(handle, [&] {
    if (handle->tap) action(*handle->tap);
  });
}

template <class Value>
Value* given(Value* pointer, const char* what) {
  if (pointer == nullptr) throw UsageError(std::string(what) + " is NULL");
  return pointer;
}

inline wire::Type type_of(smarttap_type type) {
  if (static_cast<unsigned>(type) > SMARTTAP_TEXT) throw UsageError("the type is unknown");
  return static_cast<wire::Type>(type);
}

}  // namespace jitstager::tap
