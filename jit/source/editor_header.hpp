// record.h, with which an editor can complete and check a snippet. Our compiler never reads it.
#pragma once

#include "formats/wire/data/schema.hpp"

namespace jitstager::jit {

std::string write_editor_header(const wire::Layout& layout);

}  // namespace jitstager::jit
