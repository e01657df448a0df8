// The C that precedes a snippet.
#pragma once

#include <string>

#include "jit/source/record_model.hpp"

namespace jitstager::jit {

std::string write_prelude(const RecordModel& model);

/// The prelude's function that passes an index into an array member through, or raises a fault
/// if no column has that index.
std::string index_check_name(const std::string& member);

}  // namespace jitstager::jit
