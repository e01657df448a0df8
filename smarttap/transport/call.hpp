// A request to a stager's command socket. The stager opens with a random number, which becomes the
// id of an authenticated channel, so that a recorded request is of no use on a later connection.
#pragma once

#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/messages/typed_message.hpp"

namespace jitstager::transport {

/// The longest request. It leaves room for the largest snippet.
constexpr size_t max_command_size = 1 << 20;

struct Address {
  std::string host;
  uint16_t port = 0;
};

/// Asks stager 0 what a reader of the live run needs to know.
struct Attach {
  struct Reply {
    std::vector<Address> stagers;
    std::vector<std::string> streams;
    bool stores = false;  ///< The run writes step files.
    double clock = 0;     ///< The wall time at stager 0.
  };
};

JITSTAGER_DECLARE_JSON(Address);
JITSTAGER_DECLARE_JSON(Attach::Reply);

/// The stager could not be reached, or went away. Unlike after a refusal, a retry may succeed.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// The part of a Call that does not depend on the request's type.
class Exchange {
 public:
  /// Waits for the answer, unless the stager is silent for `timeout` seconds. A refusal is thrown
  /// as it was at the stager, as Error or UsageError.
  Exchange(const Address& address, const std::string& key, const std::string& request,
           double timeout);

  const Json& answer() const { return answer_; }
  /// Reads the next `size` bytes of the values that follow the answer. Like those of fi_read, they
  /// carry no MAC.
  void receive(char* into, size_t size) const;

 private:
  posix::File socket_;
  Json answer_;
};

template <class Request>
class Call : public Exchange {
 public:
  Call(const Address& address, const std::string& key, const Request& request, double timeout)
      : Exchange(address, key, wire::to_message(request), timeout) {}

  Request::Reply reply() const { return answer().template get<typename Request::Reply>(); }
};

}  // namespace jitstager::transport
