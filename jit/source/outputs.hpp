// Which columns a kernel writes, and where each comes from.
#pragma once

#include <string>
#include <vector>

#include "formats/posix/error.hpp"
#include "jit/source/record_model.hpp"
#include "jit/source/roles.hpp"

namespace jitstager::jit {

/// Exactly one of `value` and `field` is set.
struct Output {
  wire::Column column;
  const RecordModel::Value* value = nullptr;
  const RoleFunction* field = nullptr;
};

struct ChosenOutputs {
  std::vector<Output> outputs;
  Misfit misfit;  ///< It tells of a wanted name that is no column and no FIELD.
};

/// The columns named in `wanted`, in that order; if it is empty, the input's and then the new
/// ones.
ChosenOutputs choose_outputs(const RecordModel& model, const Roles& roles,
                             const std::vector<std::string>& wanted);

/// Finds one of `tags` that is no numeric output.
Misfit tags_misfit(const std::vector<std::string>& tags, const wire::Schema& output);

}  // namespace jitstager::jit
