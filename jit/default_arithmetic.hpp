// Sets the default floating-point environment for a scope, and then restores the caller's. A
// simulation may flush denormals, round differently or trap on NaN. Our results must not depend on
// that, and its exception flags must stay as they were.
#pragma once

#include <cfenv>

namespace jitstager::jit {

class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&host_); }

 private:
  std::fenv_t host_{};
};

}  // namespace jitstager::jit
