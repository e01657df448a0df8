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

/// Throws an Error that reads "<what>: <the meaning of errno>".
[[noreturn]] void throw_errno(const std::string& what);

}  // namespace jitstager
