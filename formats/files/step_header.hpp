// Everything in a step file except its values.
#pragma once

#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/files/storage.hpp"

namespace jitstager::files {

constexpr uint32_t step_format_version = 1;

struct StepHeader {
  StepSummary summary;
  wire::StepInfo info;
  wire::Version version;
  wire::Schema schema;
  std::vector<uint64_t> checksums;  ///< One for each column.
  Storage storage;
};

}  // namespace jitstager::files
