// How the programs of one build send each other requests and control messages. A message is a
// struct with a JSON form, and a receiver names the messages that it takes in a std::variant. A
// request that is answered names the answer's type as its `Reply`.
//
// Taps do not use this: their messages to stagers are frequent, and are in wire.fbs.
#pragma once

#include <typeinfo>
#include <variant>

#include "formats/posix/error.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::wire {

/// The reply to a request whose answer says only that it was carried out.
using NoReply = std::nullptr_t;

/// A message is CBOR that holds the name of its type, and then its members if it has any.
template <class Message>
std::string to_message(const Message& message) {
  Json body;
  if constexpr (!std::is_empty_v<Message>) body = message;
  return to_binary(Json::array({typeid(Message).name(), std::move(body)}));
}

template <class... Messages>
std::string to_message(const std::variant<Messages...>& message) {
  return std::visit([](const auto& one) { return to_message(one); }, message);
}

template <class Variant, size_t Index = 0>
Variant alternative_named(const std::string& name, const Json& body) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    throw UsageError("the command is unknown");
  } else {
    using Message = std::variant_alternative_t<Index, Variant>;
    if (name != typeid(Message).name()) return alternative_named<Variant, Index + 1>(name, body);
    if constexpr (std::is_empty_v<Message>) {
      return Message();
    } else {
      return body.get<Message>();
    }
  }
}

/// Throws UsageError if the message is none of the variant's alternatives.
template <class Variant>
Variant from_message(std::string_view bytes) {
  const Json parsed = from_binary(bytes);
  return alternative_named<Variant>(parsed.at(0), parsed.at(1));
}

}  // namespace jitstager::wire
