// A simulation may flush denormals, round differently or trap on NaN. What decides a result on its
// thread must not, and must leave its exception flags as they were.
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
