// Reads one LAMMPS dump of the atom, custom or local style, as text or binary.
#pragma once

#include <memory>

#include "formats/files/dump/byte_stream.hpp"

namespace jitstager::files {

std::unique_ptr<StepSource> open_dump(const Path& path, const ReadOptions& options);
std::unique_ptr<StepSource> open_dump(std::unique_ptr<ByteStream> bytes);

std::unique_ptr<StepSource> open_text_dump(std::unique_ptr<ByteStream> bytes);
std::unique_ptr<StepSource> open_binary_dump(std::unique_ptr<ByteStream> bytes);

}  // namespace jitstager::files
