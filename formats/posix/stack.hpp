// Runs code on a stack that is large enough, whatever thread it is called from. A simulation may
// call its tap from a small thread or a fiber, and `ulimit -s` also sizes the threads that we
// start.
#pragma once

#include <functional>

namespace jitstager::posix {

/// Whether the calling code is known to have 2 MiB of stack left, which is enough for any kernel.
bool has_stack_room();
/// Calls `action` on a spare stack, and passes on what it throws. Throws Error, before the call, if
/// there is no memory for the stack.
void call_on_spare_stack(const std::function<void()>& action);

template <class Action>
void with_stack_room(const Action& action) {
  if (has_stack_room()) {
    action();
  } else {
    call_on_spare_stack(std::cref(action));
  }
}

}  // namespace jitstager::posix
