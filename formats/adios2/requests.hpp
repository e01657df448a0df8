// What jitstager-read-bp is asked on its standard input. It answers each request with a message
// that holds a failure, which is empty if there is none. If so, the reply follows.
#pragma once

#include "formats/openpmd/entry.hpp"
#include "formats/wire/messages/typed_message.hpp"

namespace jitstager::adios {

/// It has no reply.
struct OpenFile {
  std::string path;
};

/// The reply is a message with the root of the file's next step, or null at its end. Only a
/// variable-based file has more than one step.
struct NextStep {};

/// The reply is the variable's bytes, in no message.
struct ReadVariable {
  std::string name;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpenFile, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadVariable, name)

}  // namespace jitstager::adios
