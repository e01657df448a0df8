// Length-prefixed messages on stream sockets, and the host's IP addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "formats/posix/file.hpp"

namespace jitstager::posix {

constexpr const char* loopback = "127.0.0.1";

std::pair<File, File> socket_pair(const std::string& name);

/// Listens on a port that the system picks.
File listen_on(const std::string& host);
uint16_t port_of(const File& listener);
/// Returns an empty File once the listener has been shut down.
File accept_from(const File& listener);
File connect_to(const std::string& host, uint16_t port, double timeout);

/// A send that makes no progress for this long then fails.
void limit_sends(const File& socket, double seconds);
void send_exactly(const File& socket, std::string_view bytes);
/// Throws if the peer closes first, or is silent for `patience` seconds.
void receive_exactly(const File& socket, char* into, size_t size, double patience);

void send_message(const File& socket, std::string_view bytes);
/// Returns nullopt if the peer has closed the socket. Throws if the message is longer than `limit`,
/// is cut short, or has not all come by `deadline` (on the steady clock).
std::optional<std::string> receive_message(const File& socket, size_t limit, double deadline);

std::string host_name();
/// Each interface that has an IPv4 address, as in "lo (127.0.0.1), ib0 (10.1.0.7)".
std::string list_interfaces();
/// The IPv4 address of a network interface, given by its name or by that address.
std::string address_of_interface(const std::string& interface);
/// Our address on the route to `host`. Nothing is sent.
std::string address_towards(const std::string& host);

}  // namespace jitstager::posix
