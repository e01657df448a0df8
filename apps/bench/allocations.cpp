// Replaces operator new in the benchmarks' program, and so in the tap's library, to count its
// calls.
#include <cstdlib>
#include <new>

#include "apps/bench/results.hpp"

namespace {

thread_local uint64_t calls = 0;

}  // namespace

uint64_t jitstager::apps::allocations_of_this_thread() { return calls; }

void* operator new(size_t size) {
  ++calls;
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
