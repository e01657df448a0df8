// How the stagers ask for a kernel that gives records' weights.
#pragma once

namespace jitstager::jit {

/// If an operator's `fields` are just this, its kernel runs the snippet's WEIGHT as the only FIELD,
/// and nothing else of it. Without a WEIGHT it has no output. No column can have this name.
constexpr const char* only_weight = "only the weight";

}  // namespace jitstager::jit
