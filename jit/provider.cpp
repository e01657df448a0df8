#include "jit/provider.hpp"

#include <dlfcn.h>

#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::jit {

const Provider& provider() {
  static const Provider* const loaded = [] {
    const Path path = posix::installed_path("lib/libjitstager_jit.so");
    // RTLD_LOCAL keeps our LLVM from answering for one that the host loads later.
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = module != nullptr ? dlsym(module, "jitstager_jit_provider") : nullptr;
    if (entry == nullptr) throw Error(std::string("cannot load the compiler: ") + dlerror());
    return reinterpret_cast<const Provider* (*)()>(entry)();
  }();
  return *loaded;
}

}  // namespace jitstager::jit
