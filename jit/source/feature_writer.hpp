// The part of a kernel that serves the stagers: the side columns, the features' values, and the
// tasks that take no records.
#pragma once

#include <string>

#include "jit/source/record_model.hpp"
#include "jit/source/roles.hpp"

namespace jitstager::jit {

/// The C declaration of a function of a record.
std::string declare(const RoleFunction& function);

/// The side columns are the kernel's outputs from `first_side` on.
std::string write_features(const RecordModel& model, const Roles& roles, size_t first_side);

}  // namespace jitstager::jit
