// Operators, their numbered versions, and the faults that running one can produce.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstager::wire {

constexpr size_t max_snippet_size = 256 * 1024;
constexpr const char* all_arrays = "*";
/// As the only one of an operator's fields, it stores no records, unless a column has that name.
constexpr const char* no_fields = "none";
/// Stands for `no_fields` where transforms must still get the records. No column has this name.
constexpr const char* fields_for_transforms = "none, but for transforms";

/// The options that choose records or steps beside the snippet, which are keys of
/// Operator::selection.
constexpr std::array<const char*, 5> selection_options = {"whole", "before", "after", "skip-empty",
                                                          "ids-from"};
/// One more key has the ids that --ids-from has given, as features::SortedIds in hexadecimal.
constexpr const char* listed_ids_key = "listed ids";

/// A snippet with its parameters and stored columns. The empty one keeps everything.
struct Operator {
  std::string source;
  std::string file;                               ///< What diagnostics call the source.
  bool is_expression = false;                     ///< The source is the argument of -e.
  std::map<std::string, std::string> parameters;  ///< Values as the user typed them.
  std::vector<std::string> fields;                ///< The columns to store; empty for all.
  std::vector<std::string> tags;  ///< The stored columns to give statistics and an index.
  /// What the stagers do to each whole step: by option, its values as the user typed them.
  /// Taps are not told.
  std::map<std::string, std::vector<std::string>> transforms;

  /// The operators for arrays. In each of them, `array` and `region` give the array's name and the
  /// part of it to store, and the transform "coarsen" may be set. One may be for `all_arrays`.
  std::vector<Operator> arrays;
  std::string array;
  std::string region;
  /// The values of the selection options, as the user typed them.
  std::map<std::string, std::string> selection;

  std::string selected(const std::string& option) const {
    return selection.contains(option) ? selection.at(option) : "";
  }
  /// The value of --before or --after; 0 if it is not given.
  uint32_t steps_of(const std::string& option) const;
  bool has_window() const { return selection.contains("before") || selection.contains("after"); }
  /// These two go by the snippet's text, for those who have not compiled it, and may wrongly say
  /// yes. The second says whether a raw block is worth holding at its tap.
  bool may_have_trigger() const;
  bool may_need_own_step() const;

  /// Whether taps keep the records as they are.
  bool is_empty() const {
    return source.empty() && fields.empty() && tags.empty() && selection.empty();
  }
  bool is_given() const { return !is_empty() || !transforms.empty() || !arrays.empty(); }
  bool has_no_fields() const { return fields.size() == 1 && fields[0] == no_fields; }
  /// The fields as a kernel is told them, since it is not told of the transforms.
  std::vector<std::string> fields_for_kernel() const {
    return has_no_fields() && !transforms.empty() ? std::vector<std::string>{fields_for_transforms}
                                                  : fields;
  }
  /// Returns the operator for that array, which may be empty. Unless the array `is_scalar`, the
  /// region and transforms of `all_arrays` stand in for those that its own operator lacks.
  Operator for_array(const std::string& name, bool is_scalar) const;
  bool operator==(const Operator&) const = default;
};

/// An operator that replaces the version's own on the ranks `first` to `last`.
struct RankOperator {
  uint32_t first = 0;
  uint32_t last = 0;
  Operator op;

  bool operator==(const RankOperator&) const = default;
};

struct Version {
  uint32_t number = 1;
  uint64_t first_step = 0;
  Operator op;
  std::vector<RankOperator> ranks;  ///< Where they overlap, the last one holds.
  /// For each PARAM, the number of the version in which the user last set it. The key "" has the
  /// version in which the snippet last changed. A value that STEER assigned holds until either
  /// changes.
  std::map<std::string, uint32_t> assigned;
  /// Set while the version is booked for a timestep that has not come. Until then it is in force
  /// for no step, and `first_step` is the earliest at which it may begin.
  std::optional<int64_t> awaited_timestep;

  const Operator& for_rank(uint32_t rank) const;
  bool operator==(const Version&) const = default;
};

/// A stream's versions in order of number. A version can be scheduled for a later step, so their
/// first steps need not be in order.
using History = std::vector<Version>;

/// The version with the latest first step at or before `step`; among those, the newest.
/// Throws Error if there is none.
const Version& version_at(const History& history, uint64_t step);

/// Begins, at this step, the versions that await its timestep or an earlier one. Returns whether
/// there were any. Whoever sees a stream's steps in order comes to the same first steps.
bool begin_awaited(History& history, uint64_t step, int64_t timestep);

/// Appends a version, in place of the entry that it had while it awaited its timestep.
void add_version(History& history, const Version& version);

/// Such as "from step 4" or "from timestep 1000".
std::string describe_start(const Version& version);

/// The number for a new version.
uint32_t next_number(const History& history);

/// The versions that `step` or some later step would use.
History versions_from(const History& history, uint64_t step);

/// The numbers are stored in frames and compiled into kernels.
enum class FaultKind : uint8_t {
  none,
  bounds,
  division,
  runaway,
  unreachable,
  no_return,
  time_limit,
  too_many_sites
};

std::string_view describe(FaultKind kind);

struct Faults {
  uint64_t count = 0;                ///< Records on which the snippet faulted.
  uint32_t line = 0;                 ///< The snippet's line for the first fault, in record order.
  FaultKind kind = FaultKind::none;  ///< The kind of the first fault.

  /// Adds the faults of records that come after ours.
  void append(const Faults& later);
  bool operator==(const Faults&) const = default;
};

}  // namespace jitstager::wire
