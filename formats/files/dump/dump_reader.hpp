// Reads one file of frames, whose first bytes show its format: a LAMMPS dump as text, binary or
// YAML, a SPARTA dump, or XYZ.
#pragma once

#include <memory>

#include "formats/files/dump/byte_stream.hpp"

namespace jitstager::files {

std::unique_ptr<StepSource> open_dump(const Path& path, const ReadOptions& options);
std::unique_ptr<StepSource> open_dump(std::unique_ptr<ByteStream> bytes);

std::unique_ptr<StepSource> open_text_dump(std::unique_ptr<ByteStream> bytes);
std::unique_ptr<StepSource> open_binary_dump(std::unique_ptr<ByteStream> bytes);
std::unique_ptr<StepSource> open_yaml_dump(std::unique_ptr<ByteStream> bytes);
std::unique_ptr<StepSource> open_xyz(std::unique_ptr<ByteStream> bytes);

/// Whether a file whose first line with words is this one has that format.
bool starts_yaml_dump(std::string_view line);
bool is_xyz_count(std::string_view line);

}  // namespace jitstager::files
