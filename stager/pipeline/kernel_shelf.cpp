#include "stager/pipeline/kernel_shelf.hpp"

#include <algorithm>

namespace jitstager::stager {
namespace {

constexpr size_t kept_entries = 64;

}  // namespace

std::shared_ptr<KernelShelf::Entry> KernelShelf::entry_for(const jit::KernelPlan& plan) {
  auto entry = std::make_shared<Entry>();
  entry->identity = jit::identity(plan);
  std::unique_lock lock(mutex_);
  if (const auto known = std::ranges::find(entries_, entry->identity, &Entry::identity);
      known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return entries_.front();
  }
  lock.unlock();
  entry->compilation = vetter_.compile(plan);
  if (entry->compilation.outcome == jit::Compilation::Outcome::gave_up) return entry;
  lock.lock();
  entries_.push_front(entry);
  if (entries_.size() > kept_entries) entries_.pop_back();
  return entry;
}

std::shared_ptr<const jit::Compilation> KernelShelf::compile(const jit::KernelPlan& plan) {
  const auto entry = entry_for(plan);
  return {entry, &entry->compilation};
}

std::shared_ptr<const jit::Kernel> KernelShelf::kernel(const jit::KernelPlan& plan) {
  const auto entry = entry_for(plan);
  std::call_once(entry->linked, [&] {
    entry->kernel = std::make_unique<jit::Kernel>(entry->compilation, plan.strategy);
  });
  return {entry, entry->kernel.get()};
}

}  // namespace jitstager::stager
