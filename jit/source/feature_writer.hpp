// Writes the C for the part of a kernel that deals with global features: the side columns, the
// lookup of features' values, and the tasks that take no records, such as STEER.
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
