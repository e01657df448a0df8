// The project's two exception types, which differ in who must act.
#pragma once

#include <stdexcept>
#include <string>

namespace jitstager {

/// Bad data or a failing environment. A command that meets one exits with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong call, snippet or configuration. A command that meets one exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Why an operator does not fit some data, as a message for the user. It is empty if it does fit.
/// A misfit is not always a mistake: a step that the operator does not fit is stored unfiltered.
using Misfit = std::string;

/// For callers to whom a misfit is the user's mistake. Throws UsageError unless it is empty.
inline void refuse_misfit(const Misfit& misfit) {
  if (!misfit.empty()) throw UsageError(misfit);
}

/// Throws an Error that reads "<what>: <the meaning of errno>".
[[noreturn]] void throw_errno(const std::string& what);

}  // namespace jitstager
