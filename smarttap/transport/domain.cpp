#include "smarttap/transport/domain.hpp"

#include <fmt/format.h>
#include <rdma/fi_cm.h>
#include <sodium.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::transport {
namespace {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

Info find_provider(const std::string& name, const std::string& host) {
  const FabricLibrary& library = fabric_library();
  const Info hints(library.dupinfo(nullptr), library.freeinfo);
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = strdup(name.c_str());
  fi_info* found = nullptr;
  if (rules_of(name).takes_ip_address) {
    library.getinfo(FI_VERSION(1, 9), host.c_str(), "0", FI_SOURCE, hints.get(), &found);
  } else {
    library.getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, hints.get(), &found);
  }
  return {found, library.freeinfo};
}

std::vector<std::string> list_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? split(value, ',') : std::vector<std::string>();
}

/// Slurm lists the step's own VNI first, and under `--network=job_vni` the job's after it. Each
/// device has a service that admits both.
void choose_job_vni(fi_domain_attr& domain) {
  const std::vector<std::string> vnis = list_in_variable("SLINGSHOT_VNIS");
  const std::vector<std::string> devices = list_in_variable("SLINGSHOT_DEVICES");
  const std::vector<std::string> services = list_in_variable("SLINGSHOT_SVC_IDS");
  const size_t device = std::ranges::find(devices, domain.name) - devices.begin();
  if (vnis.empty() || device >= std::min(devices.size(), services.size())) return;
  // This is the provider's struct cxi_auth_key, whose header only Slingshot's hosts have.
  const struct {
    uint32_t service;
    uint16_t vni;
  } key{to_number<uint32_t>(services[device]).value_or(0),
        to_number<uint16_t>(vnis.back()).value_or(0)};
  std::free(domain.auth_key);
  domain.auth_key = static_cast<uint8_t*>(std::malloc(sizeof key));  // fi_freeinfo frees it.
  std::memcpy(domain.auth_key, &key, sizeof key);
  domain.auth_key_size = sizeof key;
}

/// Opens a libfabric object with a call that returns it through a pointer.
template <class Object, class Open>
void open(Owned<Object>& owner, const char* call, Open open_into) {
  Object* object = nullptr;
  check_fabric(open_into(&object), call);
  owner.reset(object);
}

}  // namespace

void check_fabric(ssize_t result, const char* call) {
  if (result >= 0) return;
  throw Error(fmt::format("libfabric's {} failed: {}", call,
                          fabric_library().strerror(static_cast<int>(-result))));
}

Domain::Domain(const std::string& provider, const std::string& host) {
  // libfabric 1.17's "net" became part of "tcp" in 1.18, and before 1.17 "tcp" means tcp;ofi_rxm.
  // An rxm endpoint takes 71 MB unless environment variables shrink it, and those would reach the
  // simulation's MPI too.
  std::vector<std::string> names{provider};
  if (provider.empty()) names = {"net", "tcp"};
  if (provider == "net") names.emplace_back("tcp");
  if (provider.empty())
    std::ranges::move(list_in_variable("FI_PROVIDER"), std::back_inserter(names));
  Info info(nullptr, fabric_library().freeinfo);
  for (const std::string& name : names) {
    if (!info) info = find_provider(name, host);
  }
  if (!info) {
    throw UsageError(fmt::format(
        "libfabric has no provider '{}' on {}. Check FI_PROVIDER, or choose one with --provider",
        provider.empty() ? "tcp" : provider, host));
  }
  provider_ = info->fabric_attr->prov_name;
  memory_mode_ = info->domain_attr->mr_mode;

  if (rules().needs_job_vni) choose_job_vni(*info->domain_attr);

  fi_cq_attr queue{.format = FI_CQ_FORMAT_MSG,
                   .wait_obj = rules().can_block ? FI_WAIT_UNSPEC : FI_WAIT_NONE};
  fi_av_attr table{.type = FI_AV_UNSPEC};
  open(fabric_, "fi_fabric",
       [&](auto into) { return fabric_library().fabric(info->fabric_attr, into, nullptr); });
  open(domain_, "fi_domain",
       [&](auto into) { return fi_domain(fabric_.get(), info.get(), into, nullptr); });
  open(completions_, "fi_cq_open",
       [&](auto into) { return fi_cq_open(domain_.get(), &queue, into, nullptr); });
  open(peers_, "fi_av_open",
       [&](auto into) { return fi_av_open(domain_.get(), &table, into, nullptr); });
  open(endpoint_, "fi_endpoint",
       [&](auto into) { return fi_endpoint(domain_.get(), info.get(), into, nullptr); });
  check_fabric(fi_ep_bind(endpoint_.get(), &peers_->fid, 0), "fi_ep_bind");
  check_fabric(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV),
               "fi_ep_bind");
  check_fabric(fi_enable(endpoint_.get()), "fi_enable");
}

std::string Domain::address() const {
  std::string bytes(256, '\0');
  size_t size = bytes.size();
  check_fabric(fi_getname(&endpoint_->fid, bytes.data(), &size), "fi_getname");
  return bytes.substr(0, size);
}

Registration Domain::register_for_peers(const char* data, size_t size) {
  return register_memory(data, size, FI_REMOTE_READ);
}

Registration Domain::register_locally(const char* data, size_t size) {
  if ((memory_mode_ & FI_MR_LOCAL) == 0) return {};
  return register_memory(data, size, FI_SEND | FI_RECV | FI_READ);
}

Registration Domain::register_memory(const char* data, size_t size, uint64_t access) {
  // Over TCP the key is all that keeps other local users from reading the memory.
  uint64_t wanted_key = 0;
  randombytes_buf(&wanted_key, sizeof wanted_key);
  Registration registration;
  open(registration.region, "fi_mr_reg", [&](auto into) {
    return fi_mr_reg(domain_.get(), data, size, access, 0, wanted_key, 0, into, nullptr);
  });
  if ((memory_mode_ & FI_MR_ENDPOINT) != 0) {
    check_fabric(fi_mr_bind(registration.region.get(), &endpoint_->fid, 0), "fi_mr_bind");
    check_fabric(fi_mr_enable(registration.region.get()), "fi_mr_enable");
  }
  registration.key = fi_mr_key(registration.region.get());
  if ((memory_mode_ & FI_MR_VIRT_ADDR) != 0)
    registration.address = reinterpret_cast<uint64_t>(data);
  return registration;
}

}  // namespace jitstager::transport
