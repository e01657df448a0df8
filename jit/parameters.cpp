#include "jit/parameters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::jit {
namespace {

template <class Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value{};
  const char* end = text.data() + text.size();
  if (const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
      error == std::errc{} && stop == end) {
    return value;
  }
  if constexpr (std::is_integral_v<Number>) {
    // People write 1e6 for a million. Beyond 2^53 a double might not be the number they wrote.
    const std::optional<double> real = parse<double>(text);
    if (real && *real == std::trunc(*real) && std::abs(*real) < 0x1p53 &&
        std::in_range<Number>(static_cast<int64_t>(*real))) {
      return static_cast<Number>(*real);
    }
  }
  return std::nullopt;
}

/// Whether the text is an integer of 64 bits that no double equals.
bool is_beyond_double(std::string_view text) {
  const auto is_rounded = [](auto integer) {
    return integer &&
           fmt::format("{:.0f}", static_cast<double>(*integer)) != fmt::to_string(*integer);
  };
  return is_rounded(to_number<int64_t>(text)) || is_rounded(to_number<uint64_t>(text));
}

std::optional<uint64_t> bits_of(const Parameter& parameter, const std::string& text) {
  if (parameter.is_bool) {
    if (text == "true" || text == "1") return 1;
    if (text == "false" || text == "0") return 0;
    return std::nullopt;
  }
  return wire::visit_type(parameter.type, [&]<class Value>(Value) -> std::optional<uint64_t> {
    if constexpr (std::is_arithmetic_v<Value>) {
      if (const std::optional<Value> value = parse<Value>(text)) {
        uint64_t bits = 0;
        std::memcpy(&bits, &*value, sizeof(Value));
        return bits;
      }
    }
    return std::nullopt;
  });
}

}  // namespace

std::string_view type_in_expression(std::string_view value) {
  constexpr int64_t limit = int64_t{1} << 53;
  if (const auto integer = to_number<int64_t>(value))
    return -limit < *integer && *integer < limit ? "double" : "long long";
  return to_number<uint64_t>(value) ? "unsigned long long" : "double";
}

Misfit parameters_misfit(const std::vector<Parameter>& declared,
                         const std::map<std::string, std::string>& values) {
  for (const auto& [name, text] : values) {
    const auto parameter = std::ranges::find(declared, name, &Parameter::name);
    if (parameter == declared.end()) {
      std::vector<std::string> names(declared.size());
      std::ranges::transform(declared, names.begin(), &Parameter::name);
      return fmt::format("the snippet has no PARAM called '{}'. {}", name,
                         wire::suggest(name, names));
    }
    if (!bits_of(*parameter, text)) {
      return fmt::format("PARAM {} is of type {} and cannot hold '{}'", name,
                         parameter->is_bool ? "bool" : wire::type_name(parameter->type), text);
    }
    if (is_float(parameter->type) && is_beyond_double(text)) {
      return fmt::format(
          "PARAM {} is of type {}, which would round {}; declare it as {}, or end the "
          "number with .0 to have it rounded",
          name, wire::type_name(parameter->type), text, type_in_expression(text));
    }
  }
  return {};
}

Arguments bind(const std::vector<Parameter>& declared,
               const std::map<std::string, std::string>& values) {
  refuse_misfit(parameters_misfit(declared, values));
  Arguments arguments;
  for (const Parameter& parameter : declared) {
    const auto given = values.find(parameter.name);
    arguments.push_back(given == values.end() ? parameter.initial
                                              : *bits_of(parameter, given->second));
  }
  return arguments;
}

std::map<std::string, std::string> describe(const std::vector<Parameter>& declared,
                                            const Arguments& arguments) {
  std::map<std::string, std::string> values;
  for (size_t i = 0; i < declared.size(); ++i) {
    wire::visit_type(declared[i].type, [&]<class Value>(Value value) {
      if constexpr (std::is_arithmetic_v<Value>) {
        std::memcpy(&value, &arguments[i], sizeof value);
        values[declared[i].name] = fmt::to_string(+value);
      }
    });
  }
  return values;
}

}  // namespace jitstager::jit
