// The maths functions that snippets call and that live outside the kernel.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace jitstager::jit {

struct MathsFunction {
  std::string_view name;
  std::string_view parameters;  ///< In C; the result is a double.
  /// SLEEF's accuracy class, or empty for a function that is exact and comes from the C library.
  std::string_view accuracy;

  /// A name that the optimiser does not know, and so can neither fold nor replace.
  std::string scalar_symbol() const;
  /// The function for 2, 4 or 8 lanes (SSE2, AVX or AVX-512). Each lane gets the same bits as the
  /// scalar function gives.
  std::string vector_symbol(unsigned lanes) const;
};

/// The prefix that hides an exact function's name from the optimiser.
constexpr std::string_view libm_prefix = "__js_libm_";

std::span<const MathsFunction> maths_functions();
const MathsFunction* find_maths_function(std::string_view name);

}  // namespace jitstager::jit
