#include "formats/posix/socket.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::posix {
namespace {

sockaddr_in socket_address(const std::string& host, uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1) {
    throw Error("'" + host + "' is not an IPv4 address");
  }
  return address;
}

std::string dotted(const sockaddr_in& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
}

/// The name and the address of each interface that has an IPv4 address.
std::vector<std::pair<std::string, std::string>> interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<std::pair<std::string, std::string>> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET)
      found.emplace_back(entry->ifa_name, dotted(*reinterpret_cast<sockaddr_in*>(entry->ifa_addr)));
  }
  return found;
}

sockaddr_in own_address(const File& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

void connect_socket(const File& socket, const std::string& host, uint16_t port) {
  const sockaddr_in address = socket_address(host, port);
  if (::connect(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
      0) {
    throw_errno("cannot reach " + socket.name());
  }
}

File without_delay(File socket) {
  const int on = 1;
  ::setsockopt(socket.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

File tcp_socket(const std::string& name) {
  return without_delay({::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), name});
}

void wait_for_bytes(const File& socket, double deadline) {
  for (pollfd waiting{socket.descriptor(), POLLIN, 0}; waiting.revents == 0;) {
    const double left = deadline - steady_time();
    ::poll(&waiting, 1, static_cast<int>(std::ceil(std::clamp(left, 0.0, 60.0) * 1000)));
    if (left <= 0 && waiting.revents == 0) throw Error(socket.name() + " did not answer in time");
  }
}

/// Reads `size` bytes, or fewer if the peer closes first.
std::string receive_bytes(const File& socket, size_t size, double deadline) {
  std::string bytes;
  std::array<char, 65536> piece;
  while (bytes.size() < size) {
    wait_for_bytes(socket, deadline);
    const size_t count =
        socket.read_some(piece.data(), std::min(piece.size(), size - bytes.size()));
    if (count == 0) break;
    bytes.append(piece.data(), count);
  }
  return bytes;
}

}  // namespace

std::pair<File, File> socket_pair(const std::string& name) {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {File(ends[0], name), File(ends[1], name)};
}

File listen_on(const std::string& host) {
  File listener = tcp_socket("a socket on " + host);
  const sockaddr_in address = socket_address(host, 0);
  if (::bind(listener.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
          0 ||
      ::listen(listener.descriptor(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on " + host);
  }
  return listener;
}

uint16_t port_of(const File& listener) { return ntohs(own_address(listener).sin_port); }

File accept_from(const File& listener) {
  while (true) {
    const int accepted = ::accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
    if (accepted >= 0) return without_delay({accepted, "the client"});
    if (errno == EINVAL) return {};
    ::usleep(10000);  // We ran out of descriptors or the client gave up, so try again.
  }
}

File connect_to(const std::string& host, uint16_t port, double timeout) {
  File socket = tcp_socket(host + ":" + std::to_string(port));
  limit_sends(socket, timeout);
  connect_socket(socket, host, port);
  return socket;
}

void limit_sends(const File& socket, double seconds) {
  const timeval limit{static_cast<time_t>(std::ceil(seconds)), 0};
  ::setsockopt(socket.descriptor(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

void send_exactly(const File& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::send(socket.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count < 0) throw_errno("cannot write to " + socket.name());
    bytes.remove_prefix(count);
  }
}

void receive_exactly(const File& socket, char* into, size_t size, double patience) {
  for (size_t done = 0; done < size;) {
    wait_for_bytes(socket, steady_time() + patience);
    const size_t count = socket.read_some(into + done, size - done);
    if (count == 0) throw Error("a message was cut short");
    done += count;
  }
}

void send_message(const File& socket, std::string_view bytes) {
  if (bytes.size() > UINT32_MAX)
    throw Error("a message to " + socket.name() + " exceeds the limit of 4 GiB");
  const uint32_t size = htonl(static_cast<uint32_t>(bytes.size()));
  send_exactly(socket, std::string(reinterpret_cast<const char*>(&size), 4).append(bytes));
}

std::optional<std::string> receive_message(const File& socket, size_t limit, double deadline) {
  const std::string prefix = receive_bytes(socket, 4, deadline);
  if (prefix.empty()) return std::nullopt;
  size_t size = 0;
  for (const unsigned char byte : prefix) size = size << 8 | byte;
  if (size > limit) {
    throw Error("a message of " + std::to_string(size) + " bytes exceeds the limit of " +
                std::to_string(limit));
  }
  std::string bytes = receive_bytes(socket, size, deadline);
  if (prefix.size() < 4 || bytes.size() < size) throw Error("a message was cut short");
  return bytes;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string list_interfaces() {
  std::string list;
  for (const auto& [name, address] : interfaces())
    list.append(list.empty() ? "" : ", ").append(name).append(" (" + address + ")");
  return list;
}

std::string address_of_interface(const std::string& interface) {
  for (const auto& [name, address] : interfaces()) {
    if (interface == name || interface == address) return address;
  }
  throw UsageError("this host has no interface '" + interface + "' with an IPv4 address; it has " +
                   list_interfaces());
}

std::string address_towards(const std::string& host) {
  const File probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), host);
  connect_socket(probe, host, 9);
  return dotted(own_address(probe));
}

}  // namespace jitstager::posix
