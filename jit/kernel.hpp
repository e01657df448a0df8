// A compiled operator, ready to run on records that lie as its plan said.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/wire/table.hpp"
#include "jit/parameters.hpp"
#include "jit/provider.hpp"

namespace jitstager::jit {

/// What a kernel has made of a block so far.
struct Progress {
  uint64_t records_in = 0;
  uint64_t kept = 0;
  wire::Faults faults;
  uint32_t runaways = 0;
};

/// What a snippet sees apart from the records.
struct Scene {
  uint64_t step;
  const wire::StepInfo& info;
  const Arguments& arguments;
};

/// Memory that runs reuse. One thread uses it at a time.
struct Scratch {
  std::vector<unsigned char> marks;
  std::vector<double> attributes;
  std::vector<char*> outputs;
};

class Kernel {
 public:
  /// Links the code of a successful compilation of a plan with this strategy.
  Kernel(Compilation compilation, wire::Strategy strategy);

  const Compilation& compilation() const { return compilation_; }

  /// Appends what is kept of `count` records to `outputs`, which hold `progress.kept` rows and
  /// have room for `count` more. Returns false, with `progress` unchanged, if the run was
  /// abandoned at `deadline` (on the steady clock).
  bool run(const Scene& scene, std::span<const char* const> arrays, uint64_t count,
           std::span<char* const> outputs, double deadline, Scratch& scratch,
           Progress& progress) const;

  /// Runs a kernel that was planned for the packed layout on a table. If that takes over
  /// `time_limit` seconds, the table is given up: all its records are kept, as faulted.
  wire::Table cook(const Scene& scene, const wire::Table& raw, Progress& progress,
                   double time_limit = INFINITY) const;

 private:
  Compilation compilation_;
  bool needs_marks_;
  std::unique_ptr<Code> code_;
};

}  // namespace jitstager::jit
