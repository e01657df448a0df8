// A compiled operator, ready to run on records that lie as its plan said.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/features/id_set.hpp"
#include "formats/features/point_set.hpp"
#include "formats/wire/data/table.hpp"
#include "jit/parameters.hpp"
#include "jit/provider.hpp"

struct KernelRequest;

namespace jitstager::jit {

/// What a kernel has made of a block so far.
struct Progress {
  uint64_t records_in = 0;
  uint64_t kept = 0;
  wire::Faults faults;
  uint32_t runaways = 0;
  uint64_t mixed_tiles = 0;
  std::vector<features::Sites> sites;  ///< For each near().
};

/// What near() and kept_before() look in.
struct Lookups {
  std::vector<std::optional<features::PointSet::Search>> sites;  ///< Nothing if they are too many.
  features::IdSet ids;
};

/// What a snippet sees apart from the records.
struct KernelContext {
  uint64_t step;
  const wire::StepInfo& info;
  const Arguments& arguments;
  const Lookups* lookups = nullptr;
  bool only_summarises = false;  ///< Only the summarised functions run, and the output is void.
};

/// Memory that runs reuse. One thread uses it at a time.
struct Scratch {
  std::vector<unsigned char> marks;
  std::vector<double> attributes;
  std::vector<char*> outputs;
};

class Kernel {
 public:
  /// Links the code of a successful compilation. Throws Error if that was made for another plan.
  Kernel(Compilation compilation, const KernelPlan& plan);

  const Compilation& compilation() const { return compilation_; }

  /// Continues the compilation's `buffers` in `outputs`, which have room for `count` more rows.
  /// Returns false, with `progress` unchanged, if the run was abandoned at `deadline` (on the
  /// steady clock).
  bool run(const KernelContext& context, std::span<const char* const> arrays, uint64_t count,
           std::span<char* const> outputs, double deadline, Scratch& scratch,
           Progress& progress) const;

  /// Runs a kernel that was planned for the packed layout on a table. If that takes over
  /// `time_limit` seconds, the table is given up: all its records are kept, as faulted.
  wire::Table cook(const KernelContext& context, const wire::Table& raw, Progress& progress,
                   double time_limit = INFINITY, wire::Table* sides = nullptr,
                   const std::filesystem::path& scratch_directory = {}) const;

  /// The rows that buffer column `column` has after `progress`.
  uint64_t rows_in(size_t column, const Progress& progress) const;

  /// The snippet's expressions for each feature's level, then each histogram's lo, hi and bins.
  /// One that faults is NaN.
  std::vector<double> evaluate(const KernelContext& context) const;
  /// The PARAMs after STEER has run. If it faults, `faults` says how and they are as they were.
  Arguments steer(const KernelContext& context, wire::Faults& faults) const;
  /// SCHEDULE's answer, unless it faults. An attribute that the step lacks is NaN.
  bool schedule(const Arguments& arguments, const KernelRequest& request,
                const std::vector<wire::Attribute>& attributes, wire::Faults& faults) const;
  /// Whether PAIR accepts each pair, given as two rows of `arrays` and a distance in the columns of
  /// `pairs`. One that it faults on is accepted. Throws Error after `time_limit` seconds.
  std::vector<unsigned char> judge_pairs(const KernelContext& context,
                                         std::span<const char* const> arrays,
                                         const wire::Table& pairs, double time_limit,
                                         wire::Faults& faults) const;

 private:
  wire::Faults run_aside(int task, const KernelContext& context, void* results,
                         const KernelRequest* request = nullptr) const;

  Compilation compilation_;
  bool needs_marks_;
  std::unique_ptr<Code> code_;
};

}  // namespace jitstager::jit
