// The plain values that go into the compiler and come out of it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/wire/messages/messages.hpp"
#include "jit/feature_uses.hpp"

namespace jitstager::jit {

/// What to return beside the object code, for people to read.
enum class Listing : uint8_t { none, c, ir, assembly };

struct KernelPlan {
  wire::Operator op;  ///< Its parameter values are arguments of the kernel, and not compiled in.
  wire::Layout layout;
  wire::Strategy strategy = wire::Strategy::fused;
  std::string cpu;  ///< An LLVM CPU name or "TRIPLE:CPU"; empty for this host's.
  Listing listing = Listing::none;
  /// Off only in the benchmark that measures what the sandbox's run-time checks cost.
  bool checked = true;
  /// Set if the columns are not known yet. They are then guessed from the snippet, which is only
  /// checked for mistakes. Code is generated only for a SCHEDULE, which reads no columns.
  bool guess_columns = false;
  wire::NamedArguments folded;   ///< The arguments to compile in as constants.
  std::vector<uint32_t> stages;  ///< As in wire::Variant.
};

KernelPlan plan_for(const wire::Operator& op, const wire::Layout& layout,
                    const wire::Variant& variant);

/// A text that is equal for two plans exactly when one kernel serves both.
std::string identity(const KernelPlan& plan);
/// A hash of the identity.
std::string hash_of(const KernelPlan& plan);

struct Parameter {
  std::string name;
  wire::Type type = wire::Type::f64;
  bool is_bool = false;
  uint64_t initial = 0;  ///< The value's bytes, in the low end.
};

/// A condition that every record kept by an expression meets, derived from its comparisons of
/// columns with constants. It is either a range of one column, or a combination of `terms`. One
/// with neither holds for all records.
struct Condition {
  std::string column;
  double lo = 0;  ///< The range includes both bounds.
  double hi = 0;
  std::vector<Condition> terms;
  bool needs_all = true;  ///< Whether all terms must hold, or any one of them.
};

/// What a kernel does with an input column.
struct ColumnUse {
  /// It looks at the values, for the snippet or to work out other columns.
  bool is_loaded = false;
  std::vector<size_t> copied_to;  ///< The outputs that get the kept values unchanged.
};

struct Compilation {
  enum class Outcome : uint8_t {
    compiled,
    mismatch,  ///< The operator needs a column or attribute that the layout lacks.
    refused,
    crashed,   ///< The compiler crashed or ran out of memory. This is never cached.
    timed_out  ///< The compiler used up its CPU time. This is never cached.
  };

  Outcome outcome = Outcome::refused;
  std::string diagnostics;  ///< Errors and warnings, ready to print.
  std::vector<Parameter> parameters;
  wire::Schema output;
  std::vector<std::string> new_columns;   ///< The outputs that FIELDs compute.
  std::vector<std::string> columns_read;  ///< The input columns that the snippet reads.
  std::vector<ColumnUse> column_uses;     ///< One for each input column.
  bool has_filter = false;
  bool has_batch = false;
  bool has_schedule = false;
  std::optional<std::vector<std::string>>
      pair_columns;  ///< Those that PAIR reads, if there is one.
  Condition condition;
  FeatureUses needs;
  /// The names of the kernel's arguments: the PARAMs, the features, and the bounds of bins.
  std::vector<std::string> arguments;
  std::vector<std::string> attributes;  ///< The layout's step attributes, which may be guessed.
  wire::Schema buffers;  ///< What the kernel writes: `output`, then the side columns of `needs`.
  std::string source;    ///< The kernel's C.
  std::string source_hash;
  std::string object;
  std::string listing;
  double seconds = 0;              ///< What compiling took, even if this came from the cache.
  std::string plan_hash;           ///< hash_of() the plan that was compiled.
  std::vector<std::string> tests;  ///< The text of each part of the filters that can be reordered.

  bool ok() const { return outcome == Outcome::compiled; }
  /// Whether compiling the plan again would give the same outcome.
  bool is_final() const { return outcome != Outcome::crashed && outcome != Outcome::timed_out; }
  /// Throws Error if this is the compilation of some other plan.
  void require_made_for(const KernelPlan& plan) const;
  static Compilation refusal(std::string diagnostics);
};

/// These encodings are for the cache and the vetting process, and may change between builds.
std::string encode(const KernelPlan& plan);
std::string encode(const Compilation& compilation);
KernelPlan decode_plan(std::string_view bytes);
Compilation decode_compilation(std::string_view bytes);

}  // namespace jitstager::jit
