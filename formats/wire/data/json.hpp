// The JSON forms of the wire's values. The journal and step files store them, so keys may be added
// but never renamed; a key that an older file lacks takes the member's default.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <optional>

#include "formats/wire/messages/messages.hpp"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& encoded, const std::optional<Value>& value) {
    encoded = value ? json(*value) : json();
  }
  static void from_json(const json& encoded, std::optional<Value>& value) {
    value = encoded.is_null() ? std::nullopt : std::optional(encoded.get<Value>());
  }
};

namespace jitstager {

using Json = nlohmann::json;

/// JSON as text. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

/// JSON as CBOR, which also carries NaN and any bytes, for programs of one build.
std::string to_binary(const Json& json);
Json from_binary(std::string_view bytes);

}  // namespace jitstager

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and members
/// Declares the conversions that JITSTAGER_DEFINE_JSON defines, once, in a source file.
#define JITSTAGER_DECLARE_JSON(Type)              \
  void to_json(Json& encoded, const Type& value); \
  void from_json(const Json& encoded, Type& value)

#define JITSTAGER_JSON_TO(member) encoded[#member] = value.member;
#define JITSTAGER_JSON_FROM(member) \
  if (encoded.contains(#member)) encoded[#member].get_to(value.member);
#define JITSTAGER_DEFINE_JSON(Type, ...)                                        \
  void to_json(Json& encoded, const Type& value) {                              \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JITSTAGER_JSON_TO, __VA_ARGS__))   \
  }                                                                             \
  void from_json(const Json& encoded, Type& value) {                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JITSTAGER_JSON_FROM, __VA_ARGS__)) \
  }
/// The same, for a type with one member that stored files know under another key.
#define JITSTAGER_DEFINE_JSON_WITH_KEY(Type, member, key, ...)                  \
  void to_json(Json& encoded, const Type& value) {                              \
    encoded[key] = value.member;                                                \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JITSTAGER_JSON_TO, __VA_ARGS__))   \
  }                                                                             \
  void from_json(const Json& encoded, Type& value) {                            \
    if (encoded.contains(key)) encoded[key].get_to(value.member);               \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JITSTAGER_JSON_FROM, __VA_ARGS__)) \
  }
/// An enum as text, from pairs of a value and its name. An unknown name gives the first value.
/// nlohmann-json's own macro has a static table, which exit() destroys while a tap is still
/// closing.
#define JITSTAGER_JSON_ENUM(Type, ...)                               \
  constexpr auto json_names(Type /*any*/) {                          \
    return std::to_array<std::pair<Type, const char*>>(__VA_ARGS__); \
  }                                                                  \
  inline void to_json(Json& encoded, const Type& value) {            \
    for (const auto& [known, name] : json_names(value)) {            \
      if (known == value) encoded = name;                            \
    }                                                                \
  }                                                                  \
  inline void from_json(const Json& encoded, Type& value) {          \
    value = json_names(Type{})[0].first;                             \
    for (const auto& [known, name] : json_names(value)) {            \
      if (encoded == name) value = known;                            \
    }                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace jitstager::wire {

JITSTAGER_DECLARE_JSON(Type);
JITSTAGER_DECLARE_JSON(Column);
JITSTAGER_DECLARE_JSON(Access);
JITSTAGER_DECLARE_JSON(Layout);
JITSTAGER_DECLARE_JSON(Box);
JITSTAGER_DECLARE_JSON(Attribute);
JITSTAGER_DECLARE_JSON(StepInfo);
JITSTAGER_DECLARE_JSON(Operator);
JITSTAGER_DECLARE_JSON(RankOperator);
JITSTAGER_DECLARE_JSON(Version);
JITSTAGER_DECLARE_JSON(SimulationRequests);
JITSTAGER_DECLARE_JSON(Faults);
JITSTAGER_DECLARE_JSON(Variant);
JITSTAGER_DECLARE_JSON(TestCost);
JITSTAGER_DECLARE_JSON(KernelCost);
JITSTAGER_DECLARE_JSON(Tuning);
JITSTAGER_DECLARE_JSON(TapSettings);

JITSTAGER_JSON_ENUM(Transport, {{Transport::automatic, "auto"},
                                {Transport::fabric, "fabric"},
                                {Transport::file, "file"},
                                {Transport::null, "null"}})
JITSTAGER_JSON_ENUM(Placement, {{Placement::tap, "tap"},
                                {Placement::stager, "stager"},
                                {Placement::automatic, "auto"}})
JITSTAGER_JSON_ENUM(WhenLate, {{WhenLate::send, "send"}, {WhenLate::wait, "wait"}})
JITSTAGER_JSON_ENUM(Strategy, {{Strategy::fused, "fused"},
                               {Strategy::two_pass, "two-pass"},
                               {Strategy::sparse, "sparse"},
                               {Strategy::dense, "dense"},
                               {Strategy::clustered, "clustered"}})
JITSTAGER_JSON_ENUM(WhenFull, {{WhenFull::wait, "wait"},
                               {WhenFull::spill, "spill"},
                               {WhenFull::drop, "drop"}})

}  // namespace jitstager::wire
