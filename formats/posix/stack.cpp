#include "formats/posix/stack.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <memory>
#include <utility>

#include "formats/posix/process.hpp"

namespace jitstager::posix {
namespace {

constexpr size_t needed_bytes = 2 << 20;
constexpr size_t spare_bytes = 4 << 20;
constexpr size_t guard_bytes = 64 << 10;

/// The addresses of a stack. Both are zero if they are not known.
struct Extent {
  uintptr_t low = 0;
  uintptr_t high = 0;
};

Extent stack_of_this_thread() {
  // The main thread's stack grows on demand, which a limit on the address space can prevent.
  if (rlimit space{}; thread_id() == ::getpid() && ::getrlimit(RLIMIT_AS, &space) == 0 &&
                      space.rlim_cur != RLIM_INFINITY) {
    return {};
  }
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t size = 0;
  ::pthread_attr_getstack(&attributes, &low, &size);
  ::pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + size};
}

Extent& current_stack() {
  thread_local Extent extent = stack_of_this_thread();
  return extent;
}

/// The last spare stack is kept, so that a simulation's calls do not each map one.
std::atomic<Mapping*> idle_stack = nullptr;

struct Call {
  const std::function<void()>& action;
  std::exception_ptr failure;
};
thread_local Call* next_call = nullptr;

void make_next_call() {
  Call& call = *next_call;
  try {
    call.action();
  } catch (...) {
    call.failure = std::current_exception();
  }
}

}  // namespace

bool has_stack_room() {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const Extent& stack = current_stack();
  return here < stack.high && here >= stack.low + needed_bytes;
}

void call_on_spare_stack(const std::function<void()>& action) {
  std::unique_ptr<Mapping> stack(idle_stack.exchange(nullptr));
  if (!stack) {
    stack = std::make_unique<Mapping>(spare_bytes);
    ::mprotect(stack->data(), guard_bytes, PROT_NONE);
  }
  ucontext_t caller;
  ucontext_t callee;
  ::getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack->data(), .ss_size = stack->size()};
  callee.uc_link = &caller;
  ::makecontext(&callee, make_next_call, 0);
  Call call{action};
  next_call = &call;
  const auto low = reinterpret_cast<uintptr_t>(stack->data());
  const Extent own = std::exchange(current_stack(), {low + guard_bytes, low + stack->size()});
  ::swapcontext(&caller, &callee);
  current_stack() = own;
  delete idle_stack.exchange(stack.release());
  if (call.failure) std::rethrow_exception(call.failure);
}

}  // namespace jitstager::posix
