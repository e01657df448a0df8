// glibc's exp, pow and sin round differently on different CPUs and in vector code. SLEEF's "cinz"
// variants use no fused multiply-add and give the same bits in every width.
#include "jit/source/maths.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace jitstager::jit {
namespace {

constexpr std::string_view one = "double";
constexpr std::string_view two = "double, double";

constexpr auto functions = std::to_array<MathsFunction>({
    {"sin", one, "u10"},    {"cos", one, "u10"},    {"tan", one, "u10"},
    {"asin", one, "u10"},   {"acos", one, "u10"},   {"atan", one, "u10"},
    {"atan2", two, "u10"},  {"sinh", one, "u10"},   {"cosh", one, "u10"},
    {"tanh", one, "u10"},   {"asinh", one, "u10"},  {"acosh", one, "u10"},
    {"atanh", one, "u10"},  {"exp", one, "u10"},    {"exp2", one, "u10"},
    {"exp10", one, "u10"},  {"expm1", one, "u10"},  {"log", one, "u10"},
    {"log2", one, "u10"},   {"log10", one, "u10"},  {"log1p", one, "u10"},
    {"pow", two, "u10"},    {"cbrt", one, "u10"},   {"hypot", two, "u05"},
    {"erf", one, "u10"},    {"erfc", one, "u15"},   {"tgamma", one, "u10"},
    {"lgamma", one, "u10"}, {"fmod", two, ""},      {"remainder", two, ""},
    {"logb", one, ""},      {"nextafter", two, ""}, {"ldexp", "double, int", ""},
});

}  // namespace

std::string MathsFunction::scalar_symbol() const {
  if (accuracy.empty()) return fmt::format("{}{}", libm_prefix, name);
  return fmt::format("Sleef_cinz_{}d1_{}purec", name, accuracy);
}

std::string MathsFunction::vector_symbol(unsigned lanes) const {
  return fmt::format("Sleef_cinz_{}d{}_{}{}", name, lanes, accuracy,
                     lanes == 2   ? "sse2"
                     : lanes == 4 ? "avx"
                                  : "avx512fnofma");
}

std::span<const MathsFunction> maths_functions() { return functions; }

const MathsFunction* find_maths_function(std::string_view name) {
  const auto* found = std::ranges::find(functions, name, &MathsFunction::name);
  return found == functions.end() ? nullptr : found;
}

}  // namespace jitstager::jit
