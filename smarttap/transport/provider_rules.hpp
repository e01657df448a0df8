// What libfabric's providers ask of us, where they differ. The rules come from each provider's
// manual page and source. Only those of TCP have been run on real hardware.
#pragma once

#include <array>
#include <string_view>

namespace jitstager::transport {

struct ProviderRules {
  std::string_view name;
  /// fi_getinfo takes an IP address as its node. The others have addresses of their own, and
  /// refuse one.
  bool takes_ip_address = false;
  /// A completion queue can have a wait object, and fi_cq_signal works. Otherwise it is polled.
  bool can_block = false;
  /// Registering memory pins all of it, which would fill a sparse buffer, and a file's read-only
  /// mapping may be refused.
  bool pins_memory = true;
  /// Only endpoints with the same VNI reach each other, and each Slurm step has one of its own.
  bool needs_job_vni = false;
};

/// `provider` is a name such as "verbs;ofi_rxm", of which the first part decides. One that is not
/// in the table gets the rules that ask the least of it.
constexpr ProviderRules rules_of(std::string_view provider) {
  constexpr auto table = std::to_array<ProviderRules>({
      {.name = "net", .takes_ip_address = true, .can_block = true, .pins_memory = false},
      {.name = "tcp", .takes_ip_address = true, .can_block = true, .pins_memory = false},
      {.name = "sockets", .takes_ip_address = true, .can_block = true, .pins_memory = false},
      {.name = "udp", .takes_ip_address = true, .can_block = true, .pins_memory = false},
      {.name = "verbs", .takes_ip_address = true, .can_block = true},
      {.name = "cxi", .needs_job_vni = true},
      {.name = "efa"},
      {.name = "opx"},
  });
  for (const ProviderRules& rules : table) {
    if (rules.name == provider.substr(0, provider.find(';'))) return rules;
  }
  return {};
}

}  // namespace jitstager::transport
