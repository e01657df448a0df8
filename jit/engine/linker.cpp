#include "jit/engine/linker.hpp"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <sleef.h>

#include "formats/posix/error.hpp"
#include "formats/posix/stack.hpp"
#include "jit/llvm_versions.hpp"
#include "jit/source/kernel_writer.hpp"
#include "jit/source/maths.hpp"

namespace jitstager::jit {
namespace {

namespace orc = llvm::orc;

/// What LLVM's code generator may call on a CPU that lacks an instruction. All are exact.
constexpr std::array compiler_support = {"memcpy", "memmove", "memset", "floor",  "floorf",
                                         "ceil",   "ceilf",   "trunc",  "truncf", "round",
                                         "roundf", "rint",    "rintf",  "fma",    "fmaf"};

/// Looked up in the libraries themselves: a simulation may define its own `floor` or `fmod`.
const std::vector<std::pair<std::string, void*>>& allowed_symbols() {
  static const auto symbols = [] {
    Dl_info sleef_file{};
    dladdr(reinterpret_cast<void*>(&Sleef_cinz_expd1_u10purec), &sleef_file);
    void* sleef = dlopen(sleef_file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    void* libm = dlopen("libm.so.6", RTLD_NOW);
    std::vector<std::pair<std::string, void*>> found;
    const auto add = [&found](const std::string& symbol, void* library, const std::string& name) {
      if (void* address = dlsym(library, name.c_str())) found.emplace_back(symbol, address);
    };
    for (const char* name : compiler_support) add(name, libm, name);
    for (const MathsFunction& maths : maths_functions()) {
      if (maths.accuracy.empty()) {
        add(maths.scalar_symbol(), libm, std::string(maths.name));
        continue;
      }
      for (const auto& name : {maths.scalar_symbol(), maths.vector_symbol(2),
                               maths.vector_symbol(4), maths.vector_symbol(8)}) {
        add(name, sleef, name);
      }
    }
    return found;
  }();
  return symbols;
}

/// Each kernel has a session of its own, so ending that frees all that linking it took.
class LinkedCode : public Code {
 public:
  explicit LinkedCode(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session_(std::move(process)), layer_(session_) {
    session_.setErrorReporter([this](llvm::Error error) { errors_ += toString(std::move(error)); });
  }
  ~LinkedCode() override { llvm::consumeError(session_.endSession()); }

  void link(const std::string& object) {
    orc::JITDylib& library = session_.createBareJITDylib("kernel");
    orc::SymbolMap symbols;
    for (const auto& [name, address] : allowed_symbols()) {
      symbols[session_.intern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                        llvm::JITSymbolFlags::Exported};
    }
    check(library.define(orc::absoluteSymbols(std::move(symbols))));
    check(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    auto entry = session_.lookup({&library}, kernel_symbol);
    check(entry.takeError());
    entry_ = entry->getAddress().toPtr<void (*)(KernelCall*)>();
  }

  void call(KernelCall& call) const override {
    posix::with_stack_room([&] { enter(call); });
  }

 private:
  // UBSan would look for a signature before the entry, where there may be no page.
  [[clang::no_sanitize("function")]] void enter(KernelCall& call) const { entry_(&call); }

  void check(llvm::Error error) {
    if (error) throw Error("cannot link the kernel: " + errors_ + " " + toString(std::move(error)));
  }

  std::string errors_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  void (*entry_)(KernelCall*) = nullptr;
};

}  // namespace

std::unique_ptr<Code> link_object(const std::string& object) {
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process) throw Error("cannot start the linker: " + toString(process.takeError()));
  auto code = std::make_unique<LinkedCode>(std::move(*process));
  code->link(object);
  return code;
}

}  // namespace jitstager::jit
