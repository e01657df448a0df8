// Lets the stagers refuse a step's transforms together, when only some of them have found a reason.
#pragma once

#include "jit/vetter.hpp"
#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. If `work` throws Error on any stager, this throws TransformFailure on all of them. A
/// failure of the compiler is no reason to refuse, and fails the whole job instead.
inline void agree(Communicator& communicator, const std::function<void()>& work) {
  std::string failure;
  try {
    work();
  } catch (const jit::CompilerFailure&) {
    throw;
  } catch (const Error& error) {
    failure = error.what();
  }
  for (const std::string& theirs : communicator.all_gather(failure)) {
    if (!theirs.empty()) throw TransformFailure(theirs);
  }
}

}  // namespace jitstager::stager
