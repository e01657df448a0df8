// A compiled operator, ready to run on records that have the memory layout given in its plan.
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

struct KernelCall;
struct KernelRequest;

namespace jitstager::jit {

/// A kernel's running totals for a block, which may take several calls.
struct Progress {
  uint64_t records_in = 0;
  uint64_t kept = 0;
  wire::Faults faults;
  /// The number of records whose loops exceeded their budget.
  uint32_t runaways = 0;
  /// The number of tiles of 16 records that had both kept and rejected records.
  uint64_t mixed_tiles = 0;
  std::vector<features::Sites> sites;  ///< For each near().
};

/// What near(), kept_before() and listed() look in.
struct Lookups {
  /// A search for each near(), or nullopt if it has too many sites.
  std::vector<std::optional<features::PointSet::Search>> sites;
  features::IdSet ids;
  std::vector<uint64_t> listed;  ///< In ascending order.
};

/// What a snippet sees apart from the records.
struct KernelContext {
  uint64_t step;
  const wire::StepInfo& info;
  const Arguments& arguments;
  const Lookups* lookups = nullptr;
  /// For the summary pass: only the summarised functions run, and the output must be ignored.
  bool only_summarises = false;
  /// A column for each of the compilation's given values. Without them, those are all 0.
  std::span<const double* const> given;
};

/// Memory that runs reuse. One thread uses it at a time.
struct Scratch {
  std::vector<unsigned char> marks;
  std::vector<double> attributes;
  std::vector<char*> outputs;
};

/// What a run of STEER has done.
struct Steered {
  Arguments arguments;
  std::vector<std::string> alerts;
  bool asks_to_stop = false;
  wire::Faults faults;
};

class Kernel {
 public:
  /// Links the code of a successful compilation. Throws Error if that was made for another plan.
  Kernel(Compilation compilation, const KernelPlan& plan);

  const Compilation& compilation() const { return compilation_; }

  /// Runs on `count` records, and appends to `outputs`. Those are the columns of the compilation's
  /// `buffers`, and must have room for `count` more rows. Returns false, with `progress` unchanged,
  /// if the run was abandoned at `deadline` (on the steady clock).
  bool run(const KernelContext& context, std::span<const char* const> arrays, uint64_t count,
           std::span<char* const> outputs, double deadline, Scratch& scratch,
           Progress& progress) const;

  /// Runs a kernel that was planned for the packed layout on a table. If that takes over
  /// `time_limit` seconds, the table is given up: all its records are kept, as faulted.
  wire::Table cook(const KernelContext& context, const wire::Table& raw, Progress& progress,
                   double time_limit = INFINITY, wire::Table* sides = nullptr,
                   const std::filesystem::path& scratch_directory = {}) const;

  /// Times each of the filters' tests on a sample that is small beside `count`. It gives none for
  /// too few records to be worth specializing for.
  std::vector<wire::TestCost> time_tests(const KernelContext& context,
                                         std::span<const char* const> arrays, uint64_t count,
                                         Scratch& scratch) const;

  /// The rows that buffer column `column` has after `progress`.
  uint64_t rows_in(size_t column, const Progress& progress) const;

  /// Evaluates the snippet's expressions for each feature's quantile level, and then for the
  /// lo, hi and bins of histograms and profiles. An expression that faults gives NaN.
  std::vector<double> evaluate(const KernelContext& context) const;
  /// Runs STEER. If it faults, the arguments stay as they were, but its alerts until then count.
  Steered steer(const KernelContext& context) const;
  /// Evaluates each SERIES, and then the TRIGGER if there is one. One that faults gives NaN, and
  /// `faults` tells of the first.
  std::vector<double> series(const KernelContext& context, wire::Faults& faults) const;
  /// Runs SCHEDULE and returns its answer, which counts only if `faults` shows none. An attribute
  /// that the step lacks is NaN.
  bool schedule(const Arguments& arguments, const KernelRequest& request,
                const std::vector<wire::Attribute>& attributes, wire::Faults& faults) const;
  /// Whether PAIR accepts each pair, given as two rows of `arrays` and a distance in the columns of
  /// `pairs`. One that it faults on is accepted. Throws Error after `time_limit` seconds.
  std::vector<unsigned char> judge_pairs(const KernelContext& context,
                                         std::span<const char* const> arrays,
                                         const wire::Table& pairs, double time_limit,
                                         wire::Faults& faults) const;

 private:
  KernelCall run_without_records(int task, const KernelContext& context, void* results,
                                 const KernelRequest* request = nullptr) const;

  Compilation compilation_;
  bool needs_marks_;
  std::unique_ptr<Code> code_;
};

}  // namespace jitstager::jit
