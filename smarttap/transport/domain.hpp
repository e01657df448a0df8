// Opens libfabric's objects for one reliable, connectionless endpoint, and registers memory.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <string>

#include "smarttap/transport/provider_rules.hpp"

namespace jitstager::transport {

struct CloseFid {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

/// Memory that the fabric may reach while this lives. It must not outlive its Domain.
struct Registration {
  Owned<fid_mr> region;
  uint64_t address = 0;  ///< What a peer gives fi_read for the first byte.
  uint64_t key = 0;

  void* descriptor() const { return region ? fi_mr_desc(region.get()) : nullptr; }
};

/// Throws Error if `result`, from a libfabric call, is an error code.
void check_fabric(ssize_t result, const char* call);

class Domain {
 public:
  /// Listens on `host`, an IP address. An empty `provider` takes the best one over TCP, or else one
  /// that $FI_PROVIDER leaves.
  Domain(const std::string& provider, const std::string& host);

  const std::string& provider() const { return provider_; }
  ProviderRules rules() const { return rules_of(provider_); }
  std::string address() const;
  fid_ep* endpoint() const { return endpoint_.get(); }
  fid_cq* completions() const { return completions_.get(); }
  fid_av* peers() const { return peers_.get(); }

  Registration register_for_peers(const char* data, size_t size);
  /// Registers memory for our own sends, receives and reads. Most providers do not need that.
  Registration register_locally(const char* data, size_t size);

  /// Ends all operations, after which their memory may be freed.
  void close_endpoint() { endpoint_.reset(); }

 private:
  Registration register_memory(const char* data, size_t size, uint64_t access);

  std::string provider_;
  int memory_mode_ = 0;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> completions_;
  Owned<fid_av> peers_;
  Owned<fid_ep> endpoint_;
};

}  // namespace jitstager::transport
