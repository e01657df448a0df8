// Links a kernel's object code into this process with ORC.
#pragma once

#include <memory>
#include <string>

#include "jit/provider.hpp"

namespace jitstager::jit {

/// Throws Error if the code needs any symbol outside the listed maths and memory functions.
std::unique_ptr<Code> link_object(const std::string& object);

}  // namespace jitstager::jit
