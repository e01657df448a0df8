#include "stager/cook/kernel_cache.hpp"

#include <algorithm>

namespace jitstager::stager {
namespace {

constexpr size_t kept_entries = 64;

}  // namespace

std::shared_ptr<KernelCache::Entry> KernelCache::entry_for(const jit::KernelPlan& plan,
                                                           int cpu_seconds) {
  auto entry = std::make_shared<Entry>();
  entry->identity = jit::identity(plan);
  std::unique_lock lock(mutex_);
  if (const auto known = std::ranges::find(entries_, entry->identity, &Entry::identity);
      known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return entries_.front();
  }
  lock.unlock();
  entry->compilation = vetter_.compile(plan, cpu_seconds);
  if (!entry->compilation.is_final()) return entry;
  lock.lock();
  entries_.push_front(entry);
  if (entries_.size() > kept_entries) entries_.pop_back();
  return entry;
}

std::shared_ptr<KernelCache::Entry> KernelCache::entry_in_force(const jit::KernelPlan& plan) {
  using enum jit::Compilation::Outcome;
  std::shared_ptr<Entry> entry = entry_for(plan, cpu_seconds_);
  // A snippet that crashes the compiler does so every time.
  if (entry->compilation.outcome == crashed) entry = entry_for(plan, cpu_seconds_);
  if (entry->compilation.outcome == timed_out)
    throw jit::CompilerFailure(entry->compilation.diagnostics);
  return entry;
}

std::shared_ptr<const jit::Compilation> KernelCache::vet(const jit::KernelPlan& plan) {
  const auto entry = entry_for(plan, jit::vet_seconds);
  return {entry, &entry->compilation};
}

std::shared_ptr<const jit::Compilation> KernelCache::compile(const jit::KernelPlan& plan) {
  const auto entry = entry_in_force(plan);
  return {entry, &entry->compilation};
}

std::shared_ptr<const jit::Kernel> KernelCache::kernel(const jit::KernelPlan& plan) {
  const auto entry = entry_in_force(plan);
  if (!entry->compilation.ok()) throw jit::CompilerFailure(entry->compilation.diagnostics);
  std::call_once(entry->linked,
                 [&] { entry->kernel = std::make_unique<jit::Kernel>(entry->compilation, plan); });
  return {entry, entry->kernel.get()};
}

}  // namespace jitstager::stager
