// Which columns a kernel writes, and where each comes from.
#pragma once

#include <string>
#include <vector>

#include "jit/source/record_model.hpp"
#include "jit/source/roles.hpp"

namespace jitstager::jit {

/// Exactly one of `value` and `field` is set.
struct Output {
  wire::Column column;
  const RecordModel::Value* value = nullptr;
  const RoleFunction* field = nullptr;
};

/// The columns named in `wanted`, in that order; if it is empty, the input's and then the new
/// ones. Throws UsageError for a name that is neither.
std::vector<Output> choose_outputs(const RecordModel& model, const Roles& roles,
                                   const std::vector<std::string>& wanted);

/// Throws UsageError unless each of `tags` is a numeric output.
void check_tags(const std::vector<std::string>& tags, const wire::Schema& output);

}  // namespace jitstager::jit
