// Names messages, events and actions in a trace.
#pragma once

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <variant>

namespace jitstager::simulator {

/// The alternative's type, and those of its members that say what it is about.
template <class... Kinds>
std::string text_of(const std::variant<Kinds...>& any) {
  const auto text_of_one = [](const auto& one) {
    const std::unique_ptr<char, decltype(&std::free)> type(
        abi::__cxa_demangle(typeid(one).name(), nullptr, nullptr, nullptr), &std::free);
    std::string text = type.get();
    text.erase(0, text.rfind(':') + 1);
    const auto add = [&text](const char* name, const auto& value) {
      if constexpr (std::is_integral_v<std::decay_t<decltype(value)>>) {
        text += fmt::format(" {}={}", name, value);
      } else if constexpr (std::is_same_v<std::decay_t<decltype(value)>, std::string>) {
        if (!value.empty()) text += fmt::format(" {}='{}'", name, value);
      }
    };
    if constexpr (requires { one.connection; }) add("connection", one.connection);
    if constexpr (requires { one.stager; }) add("stager", one.stager);
    if constexpr (requires { one.session; }) add("session", one.session);
    if constexpr (requires { one.step; }) add("step", one.step);
    if constexpr (requires { one.rank; }) add("rank", one.rank);
    if constexpr (requires { one.end; }) add("end", one.end);
    if constexpr (requires { one.swap; }) add("swap", one.swap);
    if constexpr (requires { one.version; }) add("version", one.version);
    if constexpr (requires { one.reason; }) add("reason", one.reason);
    if constexpr (requires { one.failure; }) add("failure", one.failure);
    if constexpr (requires { one.text; }) add("text", one.text);
    if constexpr (requires { one.message; }) text += ": " + text_of(one.message);
    if constexpr (requires { one.envelope; }) text += ": " + text_of(one.envelope.message);
    return text;
  };
  return std::visit(text_of_one, any);
}

}  // namespace jitstager::simulator
