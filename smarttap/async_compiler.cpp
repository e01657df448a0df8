#include "smarttap/async_compiler.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/wire/data/text.hpp"
#include "jit/cache.hpp"
#include "jit/vetter.hpp"

namespace jitstager::tap {
namespace {

constexpr size_t kept_kernels = 8;
/// The seconds after which a stager whose compiler has failed is asked again.
constexpr double retry_period = 10;
/// All that a vetted compilation may take, and half as much again for LLVM's libraries and stack.
constexpr uint64_t compiler_bytes = jit::vet_bytes * 3 / 2;

/// Throws Error where running LLVM could end or hang the simulation. The block then goes raw.
std::shared_ptr<const jit::Kernel> compile_here(const jit::KernelPlan& plan) {
  if (posix::room_under_memory_limits() < compiler_bytes) {
    throw Error(
        "the compiler needs 1.5 GiB of room under the simulation's `ulimit -v` and `ulimit -d`");
  }
  static std::atomic<pid_t> process = 0;
  static std::atomic<int> under_way = 0;
  // A fork copies the locks that a compiling thread holds, but not the thread.
  if (under_way > 0 && process != ::getpid())
    throw Error("the process was forked while its parent was compiling, so it cannot compile");
  process = ::getpid();
  ++under_way;
  const std::shared_ptr<void> counted(nullptr, [](void*) { --under_way; });
  jit::Compilation compilation = jit::compile_cached(plan);
  if (!compilation.is_final()) throw Error("the compiler ran out of memory");
  if (!compilation.ok()) return nullptr;
  return std::make_shared<jit::Kernel>(std::move(compilation), plan);
}

/// Whether the stream's snippet, or that of another array, may need the array's raw cells.
bool is_read_by_others(const std::string& array, const wire::Operator& op) {
  return mentions(op.source, array) ||
         std::ranges::any_of(op.arrays, [&array](const wire::Operator& other) {
           return other.array != array && mentions(other.source, array);
         });
}

}  // namespace

AsyncCompiler::AsyncCompiler(uint32_t rank, std::function<void()> wake_progress_thread)
    : rank_(rank),
      wake_progress_thread_(std::move(wake_progress_thread)),
      compiler_(posix::start_quiet_thread([this] { compile_loop(); })) {}

AsyncCompiler::~AsyncCompiler() { stop(); }

void AsyncCompiler::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (compiler_.joinable()) compiler_.join();
}

void AsyncCompiler::start_step(uint64_t step, int64_t timestep) {
  const std::scoped_lock lock(mutex_);
  follower_.start_step(step, timestep);
}

bool AsyncCompiler::awaits_features(uint64_t step) const {
  return entry_->kernel && entry_->kernel->compilation().needs.needs_feature_set() &&
         (!prepared_ || prepared_->feature_set.step != follower_.index_of(step));
}

/// Whether waiting could change nothing. It also asks for the step's kernel.
bool AsyncCompiler::is_settled(uint64_t step) {
  if (stopping_ || tuning_.placement != wire::Placement::tap || follower_.goes_raw(step))
    return true;
  const wire::Version* version = follower_.version_for(step);
  if (version == nullptr) return !expecting_answers_;
  if (!entry_ || version_ != version->number) {
    entry_ = request(*version, {settings_.strategy});
    version_ = version->number;
    specialized_.reset();
    bound_kernel_.reset();
  }
  if (entry_->state != Entry::State::done) return is_final(*entry_);
  return !awaits_features(step) || !has_stagers_ || !expecting_answers_;
}

bool AsyncCompiler::is_final(const Entry& entry) const {
  return entry.state == Entry::State::done ||
         (!expecting_answers_ && entry.state < Entry::State::vetted);
}

bool AsyncCompiler::wait_until(std::unique_lock<std::mutex>& lock,
                               const std::function<bool()>& is_over) {
  waiting_ = true;
  wake_progress_thread_();
  const bool settled =
      changed_.wait_for(lock, std::chrono::duration<double>(settings_.timeout), is_over);
  waiting_ = false;
  wake_progress_thread_();
  return settled;
}

std::shared_ptr<const BoundKernel> AsyncCompiler::bound_kernel_for(uint64_t step,
                                                                   const LayoutPointer& layout,
                                                                   const wire::StepInfo& info,
                                                                   std::string& remark) {
  std::unique_lock lock(mutex_);
  if (layout != layout_) entry_.reset();
  layout_ = layout;
  if (!is_settled(step) && settings_.when_late == wire::WhenLate::wait &&
      !wait_until(lock, [&] { return is_settled(step); })) {
    expecting_answers_ = false;  // Or every step would wait this long.
    remark = "the stagers sent no operator or features in time";
    return nullptr;
  }
  const wire::Version* version = follower_.version_for(step);
  if (stopping_ || tuning_.placement != wire::Placement::tap || version == nullptr ||
      entry_->state != Entry::State::done) {
    return nullptr;
  }
  remark = entry_->problem;
  if (!entry_->kernel || awaits_features(step)) return nullptr;

  // Features, and a histogram's bounds, may differ from step to step.
  if (!bound_kernel_ || !entry_->kernel->compilation().needs.is_empty()) {
    jit::Setup setup(*entry_->kernel, *version, rank_, follower_.index_of(step), info, prepared_,
                     settings_.same_step);
    if (!setup.misfit.empty()) {
      remark = setup.misfit;
      return nullptr;
    }
    bound_kernel_ = std::make_shared<BoundKernel>(BoundKernel{version_,
                                                              follower_.index_of(0),
                                                              entry_->kernel,
                                                              {settings_.strategy},
                                                              std::move(setup),
                                                              version->for_rank(rank_).tags,
                                                              version->op.has_window()});
  }
  if (bound_kernel_->setup.lacks_features) return nullptr;
  if (const EntryPointer specialized = specialized_for(*version, bound_kernel_->setup)) {
    BoundKernel better = *bound_kernel_;
    better.kernel = specialized->kernel;
    better.variant = tuning_.variant;
    bound_kernel_ = std::make_shared<BoundKernel>(std::move(better));
  }
  return bound_kernel_;
}

HeldKernel AsyncCompiler::kernel_for_held(uint64_t step, const wire::Schema& columns,
                                          const wire::StepInfo& info) {
  const std::scoped_lock lock(mutex_);
  if (tuning_.placement != wire::Placement::tap || follower_.goes_raw(step) || !expecting_answers_)
    return {};
  const wire::Version* version = follower_.version_for(step);
  if (version == nullptr) return {.must_wait = was_holding_};
  was_holding_ =
      version->op.may_need_own_step() || (settings_.same_step && !version->op.source.empty());
  if (!was_holding_) return {};
  auto layout = std::make_shared<const wire::Layout>(
      wire::packed_layout(columns, info.numeric_attribute_names()));
  const EntryPointer entry =
      request(jit::plan_for(version->for_rank(rank_), *layout, {settings_.strategy}));
  if (!entry->kernel) return {.must_wait = !stopping_ && !is_final(*entry)};
  if (entry->kernel->compilation().needs.needs_feature_set() &&
      (!are_features_current_ || prepared_->feature_set.step != follower_.index_of(step)))
    return {.must_wait = true};
  return {entry->kernel,     false,     *version,           follower_.index_of(0),
          std::move(layout), prepared_, settings_.same_step};
}

CellTreatment AsyncCompiler::treatment_for(uint64_t step, const grid::Array& array,
                                           const wire::StepInfo& info) {
  std::unique_lock lock(mutex_);
  const auto wait_if_told = [&](const std::function<bool()>& is_over) {
    if (settings_.when_late == wire::WhenLate::wait && !stopping_ && !is_over() &&
        !wait_until(lock, is_over))
      expecting_answers_ = false;
  };
  wait_if_told([&] {
    return follower_.version_for(step) != nullptr || follower_.goes_raw(step) ||
           !expecting_answers_;
  });
  const wire::Version* version = follower_.version_for(step);
  const wire::Operator op =
      version != nullptr ? operator_for(array, version->op) : wire::Operator();
  if (op.source.empty() && op.region.empty()) return {.morphs = settings_.morphs};

  // New operators may come during the wait below, and `version` goes with the old ones.
  CellTreatment treatment{true, nullptr, version->number, follower_.index_of(step)};
  const grid::Region region(op.region);
  if (region.has_parameters() || is_read_by_others(array.name, version->op)) return treatment;
  // A snippet that names other arrays does not fit these records, and so runs at the stager.
  const jit::CellRecords records(array, {}, op.source);
  array_operators_ = version->op.arrays.size();
  std::shared_ptr<const jit::Kernel> kernel;
  if (!op.source.empty()) {
    if (tuning_.placement != wire::Placement::tap) return treatment;
    const EntryPointer entry = request(jit::plan_for_cells(op, records, info));
    wait_if_told([&] { return is_final(*entry); });
    if (!entry->kernel) return treatment;
    kernel = entry->kernel;
  }
  // If the operator does not fit, the cells go raw, and the stager finds and reports that too.
  if (jit::cells_misfit(op, region, array, kernel ? &kernel->compilation() : nullptr).empty())
    treatment.bound_kernel = std::make_shared<jit::BoundCellKernel>(op, region, records, kernel);
  return treatment;
}

uint64_t AsyncCompiler::first_step() {
  std::unique_lock lock(mutex_);
  const auto is_over = [this] { return follower_.has_operator_schedule() || !expecting_answers_; };
  if (!is_over()) wait_until(lock, is_over);
  if (!follower_.has_operator_schedule())
    throw Error("this tap has not reached the stagers, so its steps cannot be read");
  return follower_.index_of(0);
}

/// Null unless the tuning's variant is ready, serves these arguments, and is not in use already.
AsyncCompiler::EntryPointer AsyncCompiler::specialized_for(const wire::Version& version,
                                                           const jit::Setup& setup) {
  const wire::Variant& variant = tuning_.variant;
  if (variant == bound_kernel_->variant || tuned_version_ != version_ ||
      !std::ranges::includes(name_arguments(entry_->kernel->compilation(), setup.arguments),
                             variant.folded)) {
    return nullptr;
  }
  if (!specialized_) specialized_ = request(version, variant);
  return specialized_->kernel ? specialized_ : nullptr;
}

AsyncCompiler::EntryPointer AsyncCompiler::request(const wire::Version& version,
                                                   const wire::Variant& variant) {
  return request(jit::plan_for(version.for_rank(rank_), *layout_, variant));
}

AsyncCompiler::EntryPointer AsyncCompiler::request(jit::KernelPlan plan) {
  std::string identity = jit::identity(plan);
  const auto known = std::ranges::find(entries_, identity, &Entry::identity);
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else {
    entries_.push_front(
        std::make_shared<Entry>(Entry{++last_ticket_, std::move(identity), std::move(plan)}));
    wake_progress_thread_();
  }
  return entries_.front();
}

void AsyncCompiler::configure(const wire::TapSettings& settings, bool has_stagers) {
  const std::scoped_lock lock(mutex_);
  settings_ = settings;
  has_stagers_ = has_stagers;
  const bool at_stager = settings.placement == wire::Placement::stager;
  tuning_ = {at_stager ? wire::Placement::stager : wire::Placement::tap, {settings.strategy}};
}

void AsyncCompiler::learn(features::FeatureSet feature_set) {
  // Only this thread changes prepared_, and the slow part is done without the lock.
  features::FeaturesPointer known =
      std::make_shared<features::PreparedFeatures>(std::move(feature_set), prepared_);
  const std::scoped_lock lock(mutex_);
  prepared_.swap(known);
  are_features_current_ = true;
  expecting_answers_ = true;
  changed_.notify_all();
}

void AsyncCompiler::tune(const wire::Tuning& tuning) {
  const std::scoped_lock lock(mutex_);
  tuning_ = tuning;
  tuned_version_ = version_;
  specialized_.reset();
  bound_kernel_.reset();
  request_upcoming();
  changed_.notify_all();
}

std::optional<wire::Fence> AsyncCompiler::follow(wire::OperatorSchedule operator_schedule) {
  const std::scoped_lock lock(mutex_);
  const std::optional<wire::Fence> fence = follower_.follow(std::move(operator_schedule));
  expecting_answers_ = true;
  if (!fence) request_upcoming();
  changed_.notify_all();
  return fence;
}

void AsyncCompiler::request_upcoming() {
  if (!layout_ || tuning_.placement != wire::Placement::tap) return;
  const wire::History versions = follower_.upcoming();
  for (size_t v = 0; v < std::min(versions.size(), kept_kernels / 2); ++v)
    request(versions[v], {settings_.strategy});
}

std::vector<wire::VetRequest> AsyncCompiler::take_vet_requests() {
  std::vector<EntryPointer> evicted;  // Their code is unloaded after the lock is released.
  const std::scoped_lock lock(mutex_);
  std::vector<wire::VetRequest> requests;
  size_t place = 0;
  const double now = posix::steady_time();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++place) {
    if (place >= kept_kernels + array_operators_ && *entry != entry_ && *entry != specialized_) {
      evicted.push_back(std::move(*entry));
      entry = entries_.erase(entry);
      continue;
    }
    Entry& kept = **entry++;
    if (kept.state != Entry::State::unasked && kept.ask_again_at > now) continue;
    kept.ask_again_at = HUGE_VAL;
    kept.state = Entry::State::asked;
    requests.push_back({kept.ticket,
                        kept.plan.op,
                        kept.plan.layout,
                        {kept.plan.strategy, kept.plan.folded, kept.plan.stages}});
  }
  return requests;
}

void AsyncCompiler::accept(const wire::VetResult& result) {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, result.ticket, &Entry::ticket);
  if (entry == entries_.end()) return;
  (*entry)->state = result.accepted ? Entry::State::vetted : Entry::State::done;
  if (result.ask_again) (*entry)->ask_again_at = posix::steady_time() + retry_period;
  changed_.notify_all();
}

void AsyncCompiler::stop_waiting() {
  const std::scoped_lock lock(mutex_);
  expecting_answers_ = false;
  changed_.notify_all();
}

void AsyncCompiler::note_new_link() {
  const std::scoped_lock lock(mutex_);
  are_features_current_ = false;
}

void AsyncCompiler::start_over() {
  const std::scoped_lock lock(mutex_);
  for (const EntryPointer& entry : entries_) {
    if (entry->state == Entry::State::asked) entry->state = Entry::State::unasked;
  }
}

void AsyncCompiler::compile_loop() {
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
      kernel = compile_here(entry->plan);
    } catch (const std::bad_alloc&) {
      problem = "out of memory";  // Short enough to need none.
    } catch (const std::exception& error) {
      problem = error.what();
    }
    lock.lock();
    entry->kernel = std::move(kernel);
    entry->problem = std::move(problem);
    entry->state = Entry::State::done;
    changed_.notify_all();
    wake_progress_thread_();
  }
}

}  // namespace jitstager::tap
