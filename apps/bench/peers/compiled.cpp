#include "apps/bench/peers/compiled.hpp"

#include <dlfcn.h>

#include "apps/tools/launch/mpi_job.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr const char* by_hand_header =
#include <by_hand.h.inc>
    ;
constexpr const char* by_hand =
#include <by_hand.c.inc>
    ;

}  // namespace

std::vector<void*> compile_c(const std::string& source, const std::vector<std::string>& flags,
                             const std::vector<std::string>& names) {
  const ScratchDirectory scratch;
  const Path file = scratch.path() / "baseline.c";
  posix::publish_file(file, {source}, posix::Durability::visible);
  std::vector<void*> functions;
  for (const std::string compiler : {"cc", "clang-19"}) {
    if (!posix::find_program(compiler)) continue;
    const Path library = scratch.path() / (compiler + ".so");
    posix::Command command{.arguments = {compiler, "-shared", "-fPIC", file, "-o", library, "-lm"}};
    command.arguments.insert(command.arguments.end(), flags.begin(), flags.end());
    void* loaded =
        posix::Child(command).wait() == 0 ? ::dlopen(library.c_str(), RTLD_NOW) : nullptr;
    if (loaded == nullptr) throw Error(compiler + " could not build a baseline");
    for (const std::string& name : names) functions.push_back(::dlsym(loaded, name.c_str()));
  }
  if (functions.empty()) throw Error("this benchmark needs a C compiler called cc or clang-19");
  return functions;
}

const std::vector<BoxFilter*>& filters_by_hand() {
  static const std::vector<BoxFilter*> filters = [] {
    const std::vector<void*> found =
        compile_c(std::string(by_hand_header) + by_hand, {"-O3", "-march=native"},
                  {"filter_with_branches", "filter_with_masks"});
    std::vector<BoxFilter*> typed(found.size());
    std::ranges::transform(found, typed.begin(),
                           [](void* one) { return reinterpret_cast<BoxFilter*>(one); });
    return typed;
  }();
  return filters;
}

void add_filters_by_hand(const Atoms& atoms, const wire::Table& kept, TimedCases& cases) {
  for (BoxFilter* filter : filters_by_hand()) {
    cases.emplace_back(
        [&, filter] { return time_of([&] { filter(atoms.arrays(), 0, 1, columns_of(kept)); }); });
  }
}

wire::Table room_for(const Atoms& atoms) {
  return wire::Table::allocate(atoms.layout().columns, posix::round_up(atoms.id.size(), 1024) + 32);
}

KeptColumns columns_of(const wire::Table& table) {
  const auto real = [&table](size_t c) { return table.values<double>(c); };
  return {table.values<int64_t>(0),
          table.values<int32_t>(1),
          real(2),
          real(3),
          real(4),
          real(5),
          real(6),
          real(7),
          real(8)};
}

}  // namespace jitstager::apps
