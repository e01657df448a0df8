#include "smarttap/transport/fabric_library.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::transport {
namespace {

class KeptSignalHandlers {
 public:
  KeptSignalHandlers() {
    for (int signal = 1; signal < count; ++signal) sigaction(signal, nullptr, &actions_[signal]);
  }
  ~KeptSignalHandlers() {
    for (int signal = 1; signal < count; ++signal) {
      struct sigaction now{};
      sigaction(signal, nullptr, &now);
      if (now.sa_handler != actions_[signal].sa_handler) {
        sigaction(signal, &actions_[signal], nullptr);
      }
    }
  }

 private:
  static constexpr int count = 32;
  std::array<struct sigaction, count> actions_{};
};

/// libfabric and its buffers take up to this much. With less it would load, and then leave the tap
/// no memory even to spill.
constexpr uint64_t fabric_bytes = uint64_t{128} << 20;

FabricLibrary load() {
  if (posix::room_under_memory_limits() < fabric_bytes)
    throw Error("libfabric needs 128 MiB of room under `ulimit -v` and `ulimit -d`");
  const KeptSignalHandlers kept;
  const char* chosen = std::getenv("JITSTAGER_LIBFABRIC");
  void* library = dlopen(chosen != nullptr ? chosen : "libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(std::string("cannot load libfabric: ") + dlerror());
  const auto find = [library]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) throw Error(std::string("libfabric lacks ") + name);
  };
  FabricLibrary functions{};
  find(functions.getinfo, "fi_getinfo");
  find(functions.freeinfo, "fi_freeinfo");
  find(functions.dupinfo, "fi_dupinfo");
  find(functions.fabric, "fi_fabric");
  find(functions.strerror, "fi_strerror");
  // The first query initialises the providers, which may load further libraries.
  fi_info* providers = nullptr;
  functions.getinfo(FI_VERSION(1, 9), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers);
  functions.freeinfo(providers);
  return functions;
}

}  // namespace

const FabricLibrary& fabric_library() {
  static const FabricLibrary library = load();
  return library;
}

}  // namespace jitstager::transport
