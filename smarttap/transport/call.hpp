// A request to a stager's command socket. The stager opens with a random number, which becomes the
// id of an authenticated channel, so that a recorded request is of no use on a later connection.
#pragma once

#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/table_pool.hpp"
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

/// Where the large values of a reply lie in the stager's memory. A caller on its host may map them
/// if they lie in a memory file, or else copy them from there, which saves a copy and the socket's
/// work. The stager keeps them until the caller says one of the two words below.
struct LentValues {
  static constexpr uint64_t least_bytes = 256 * 1024;
  static constexpr const char* send_them = "send";
  static constexpr const char* have_them = "done";  ///< It is echoed if they were kept until then.

  int process = 0;
  uint64_t mark =
      0;  ///< A random number that lies at `mark_address`, and so identifies the process.
  uint64_t mark_address = 0;
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  ///< Addresses and sizes.
};

/// Where the BufferMemory that holds all of the LentValues is.
struct LentFile {
  std::string path;
  std::string name;
  uint64_t offset = 0;
  uint64_t address = 0;  ///< Where `offset` is mapped in the stager.
};

JITSTAGER_DECLARE_JSON(LentValues);
JITSTAGER_DECLARE_JSON(LentFile);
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
  /// Takes all the values, which are one table's columns. They are mapped if they can be, and else
  /// copied into a table from the pool.
  wire::Table receive_table(const wire::Schema& schema, uint64_t rows, wire::TablePool& pool) const;

 private:
  /// Returns nullopt if the stager's memory file cannot be mapped here.
  std::optional<wire::Table> map_lent(const wire::Schema& schema, uint64_t rows) const;
  /// Throws Error unless the stager has kept the values until now.
  void return_lent() const;
  void copy_lent(char* into, size_t size) const;

  posix::File socket_;
  /// What is still to be copied, last first. Nothing if the values come through the socket.
  mutable std::optional<LentValues> lent_;
  mutable bool has_checked_mark_ = false;
  std::optional<LentFile> lent_file_;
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
