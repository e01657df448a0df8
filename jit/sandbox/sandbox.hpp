// Software fault isolation. The passes run on the snippet's IR before any optimisation, so that
// undefined behaviour cannot erase a check; the optimiser then removes the checks it can prove.
//
// Afterwards each role function is self-contained. It reads its record, the step, parameters and
// constants, writes its own locals, and on a fault sets __js_fault and returns zero.
#pragma once

#include "jit/frontend/report.hpp"
#include "jit/source/roles.hpp"

namespace llvm {
class Module;
}

namespace jitstager::jit {

/// On refusal the reasons are in the report, and the module is of no further use.
/// `checked` is off only where a benchmark measures the cost of the run-time checks.
void apply_sandbox(llvm::Module& module, Roles& roles, Report& report, bool checked);

}  // namespace jitstager::jit
