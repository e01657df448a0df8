// From the text of --set to a kernel's arguments, and back.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/posix/error.hpp"
#include "jit/plan.hpp"

namespace jitstager::jit {

/// One word for each parameter, in the snippet's order.
using Arguments = std::vector<uint64_t>;

/// The C type of a PARAM that an expression gets from --set. It is a double, unless the value is an
/// integer too large for one to tell from its neighbours.
std::string_view type_in_expression(std::string_view value);

/// Finds a name that is not declared, or a value that its type cannot hold.
Misfit parameters_misfit(const std::vector<Parameter>& declared,
                         const std::map<std::string, std::string>& values);

/// Throws UsageError for what parameters_misfit() finds.
Arguments bind(const std::vector<Parameter>& declared,
               const std::map<std::string, std::string>& values);

/// Every parameter's value, as text that reads back to the same bits.
std::map<std::string, std::string> describe(const std::vector<Parameter>& declared,
                                            const Arguments& arguments);

}  // namespace jitstager::jit
