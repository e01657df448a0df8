// A request to a stager's command socket. The stager opens with a random number, which becomes the
// id of an authenticated channel, so that a recorded request is of no use on a later connection.
#pragma once

#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::transport {

/// The longest request. It leaves room for the largest snippet.
constexpr size_t max_command_size = 1 << 20;

struct Address {
  std::string host;
  uint16_t port = 0;
};

JITSTAGER_DECLARE_JSON(Address);

/// The stager could not be reached, or went away. Unlike after a refusal, a retry may succeed.
class Unreachable : public Error {
 public:
  using Error::Error;
};

class Call {
 public:
  /// Waits for the answer, unless the stager is silent for `timeout` seconds. A refusal is thrown
  /// as it was at the stager, as Error or UsageError.
  Call(const Address& address, const std::string& key, const std::string& name,
       const Json& arguments, double timeout);

  const Json& answer() const { return answer_; }
  /// Reads the next `size` bytes of the values that follow the answer. Like those of fi_read, they
  /// carry no MAC.
  void receive(char* into, size_t size) const;

 private:
  posix::File socket_;
  Json answer_;
};

}  // namespace jitstager::transport
