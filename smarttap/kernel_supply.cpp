#include "smarttap/kernel_supply.hpp"

#include <algorithm>
#include <chrono>

#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "jit/cache.hpp"

namespace jitstager::tap {
namespace {

constexpr size_t kept_kernels = 8;

}  // namespace

KernelSupply::KernelSupply(uint32_t rank, std::function<void()> wake_courier)
    : rank_(rank),
      wake_courier_(std::move(wake_courier)),
      compiler_(posix::start_quiet_thread([this] { compile_loop(); })) {}

KernelSupply::~KernelSupply() { stop(); }

void KernelSupply::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (compiler_.joinable()) compiler_.join();
}

void KernelSupply::start_step(uint64_t step) {
  const std::scoped_lock lock(mutex_);
  follower_.start_step(step);
}

std::shared_ptr<const Recipe> KernelSupply::recipe_for(uint64_t step, const LayoutPointer& layout,
                                                       std::string& remark) {
  std::unique_lock lock(mutex_);
  if (settings_.placement != wire::Placement::tap) return nullptr;
  if (layout != layout_) entry_.reset();
  layout_ = layout;

  const wire::Version* version = nullptr;
  const auto is_settled = [&] {
    version = follower_.version_for(step);
    if (version == nullptr) return !expecting_answers_ || stopping_;
    if (!entry_ || version_ != version->number) {
      entry_ = request(*version);
      version_ = version->number;
      recipe_.reset();
    }
    return entry_->state == Entry::State::done || stopping_ ||
           (!expecting_answers_ && entry_->state < Entry::State::vetted);
  };
  if (!is_settled() && settings_.when_late == wire::WhenLate::wait &&
      !changed_.wait_for(lock, std::chrono::duration<double>(settings_.timeout), is_settled)) {
    expecting_answers_ = false;  // Or every step would wait this long.
    remark = "the stagers sent no operator in time";
  }
  if (version == nullptr || entry_->state != Entry::State::done) return nullptr;
  remark = entry_->problem;
  if (!entry_->kernel) return nullptr;
  if (recipe_) return recipe_;
  try {
    recipe_ = std::make_shared<Recipe>(Recipe{
        version_, follower_.index_of(0), entry_->kernel,
        jit::bind(entry_->kernel->compilation().parameters, version->for_rank(rank_).parameters)});
  } catch (const UsageError& error) {
    remark = error.what();
  }
  return recipe_;
}

KernelSupply::EntryPointer KernelSupply::request(const wire::Version& version) {
  jit::KernelPlan plan{version.for_rank(rank_), *layout_, settings_.strategy};
  std::string identity = jit::identity(plan);
  const auto known = std::ranges::find(entries_, identity, &Entry::identity);
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else {
    entries_.push_front(
        std::make_shared<Entry>(Entry{++last_ticket_, std::move(identity), std::move(plan)}));
    wake_courier_();
  }
  return entries_.front();
}

void KernelSupply::configure(const wire::TapSettings& settings) {
  const std::scoped_lock lock(mutex_);
  settings_ = settings;
}

std::optional<wire::Fence> KernelSupply::follow(wire::Orders orders) {
  const std::scoped_lock lock(mutex_);
  const std::optional<wire::Fence> fence = follower_.follow(std::move(orders));
  expecting_answers_ = true;
  if (!fence) request_upcoming();
  changed_.notify_all();
  return fence;
}

void KernelSupply::request_upcoming() {
  if (!layout_ || settings_.placement != wire::Placement::tap) return;
  const wire::History versions = follower_.upcoming();
  for (size_t v = 0; v < std::min(versions.size(), kept_kernels / 2); ++v) request(versions[v]);
}

std::vector<wire::VetRequest> KernelSupply::take_vet_requests() {
  std::vector<EntryPointer> evicted;  // Their code is unloaded after the lock is released.
  const std::scoped_lock lock(mutex_);
  std::vector<wire::VetRequest> requests;
  size_t place = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++place) {
    if (place >= kept_kernels && *entry != entry_) {
      evicted.push_back(std::move(*entry));
      entry = entries_.erase(entry);
      continue;
    }
    Entry& kept = **entry++;
    if (kept.state != Entry::State::unasked) continue;
    kept.state = Entry::State::asked;
    requests.push_back({kept.ticket, kept.plan.op, kept.plan.layout});
  }
  return requests;
}

void KernelSupply::accept(const wire::Verdict& verdict) {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, verdict.ticket, &Entry::ticket);
  if (entry == entries_.end()) return;
  (*entry)->state = verdict.accepted ? Entry::State::vetted : Entry::State::done;
  changed_.notify_all();
}

void KernelSupply::stop_waiting() {
  const std::scoped_lock lock(mutex_);
  expecting_answers_ = false;
  changed_.notify_all();
}

void KernelSupply::compile_loop() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::find(entries_, Entry::State::vetted, &Entry::state);
    if (next == entries_.end()) {
      changed_.wait(lock);
      continue;
    }
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may be evicted meanwhile
    const EntryPointer entry = *next;
    entry->state = Entry::State::compiling;
    lock.unlock();
    std::shared_ptr<const jit::Kernel> kernel;
    std::string problem;
    try {
      jit::Compilation compilation = jit::compile_cached(entry->plan);
      if (compilation.ok()) {
        kernel = std::make_shared<jit::Kernel>(std::move(compilation), entry->plan.strategy);
      }
    } catch (const std::exception& error) {
      problem = error.what();
    }
    lock.lock();
    entry->kernel = std::move(kernel);
    entry->problem = std::move(problem);
    entry->state = Entry::State::done;
    changed_.notify_all();
  }
}

}  // namespace jitstager::tap
