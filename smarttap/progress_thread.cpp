#include "smarttap/progress_thread.hpp"

#include <fmt/format.h>

#include <chrono>
#include <future>

#include "formats/features/range_query.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::tap {
namespace {

/// The seconds between tries, for a simulation that waits for memory and after a failed turn.
constexpr double pause_between_tries = 0.1;
/// Held blocks are let go once the simulation has waited for this share of the timeout.
constexpr double patience_for_held = 0.25;

}  // namespace

class ProgressThread::Waiting {
 public:
  explicit Waiting(ProgressThread& progress_thread) : progress_thread_(progress_thread) {
    progress_thread_.waiting_since_ = posix::steady_time();
    progress_thread_.wake();
  }
  ~Waiting() {
    progress_thread_.waiting_since_ = 0;
    progress_thread_.wake();
  }

  /// The progress thread gives up on the stagers after one timeout. After more, the disk hangs too.
  bool is_hopeless() const {
    return posix::steady_time() -
               std::max<double>(progress_thread_.waiting_since_, progress_thread_.last_progress_) >
           2 * progress_thread_.timeout() + 60;
  }

 private:
  ProgressThread& progress_thread_;
};

template <class Event>
void ProgressThread::tell_session(const Event& event) {
  const std::vector<Action> actions = session_.handle(event, posix::steady_time());
  backlog_.first_step = session_.first_step();
  backlog_.opens_alone = session_.opens_alone();
  when_full_ = session_.when_full();
  last_progress_ = std::max(last_freed_, session_.last_progress());
  for (const Action& action : actions)
    std::visit([this](const auto& chosen) { this->carry_out(chosen); }, action);
}

ProgressThread::ProgressThread(wire::RunDirectory run, Identity identity, BufferPool& pool)
    : run_(std::move(run)),
      identity_(std::move(identity)),
      pool_(pool),
      session_(identity_, run_.root().string(), BufferPool::max_in_flight),
      spill_directory_(run_.spill(wire::TapSettings{}.spill_directory)),
      backlog_(run_, identity_, std::bind_front(&ProgressThread::free_block, this),
               std::bind_front(&ProgressThread::use_disk, this)),
      kernels_(identity_.rank, [this] { wake(); }),
      held_(identity_.rank, pool_, kernels_, std::bind_front(&ProgressThread::use_disk, this),
            [this](const PendingBlock& passed) {
              report_held(backlog_.view(passed).frame, passed.bound_kernel->setup.pass);
            }) {
  tell_session(event::Opened{run_.read_contact()});
  if (!session_.has_no_stagers()) earlier_steps_ = count_earlier_steps();
  try {
    if (!session_.has_no_stagers()) transport::fabric_library();
  } catch (const Error& error) {
    session_.stop_searching();
    tell_session(event::Failed{error.what()});
  }
  thread_ = posix::start_quiet_thread([this] { this->run(); });
}

ProgressThread::~ProgressThread() { close(0); }

void ProgressThread::submit(PendingBlock pending, const wire::StepInfo& info) {
  for (const PendingBlock::Part* part : pending.parts()) {
    if (part->buffer) pool_.note_in_flight(*part->buffer);
  }
  {
    const std::scoped_lock lock(mutex_);
    if (!used_infos_.empty()) {
      pending.info = std::move(used_infos_.back());
      used_infos_.pop_back();
    }
    pending.info = info;
    inbox_.push_back(std::move(pending));
    ++unfinished_;
  }
  wake();
}

void ProgressThread::report_phases(const wire::Phases& phases) {
  {
    const std::scoped_lock lock(mutex_);
    phases_ = phases;
    // They matter only while there is something to pull, and so can go with the next block.
    if (unfinished_ == 0) return;
  }
  wake();
}

void ProgressThread::reserve(uint64_t bytes) {
  // A first step that waits for its kernel needs pages only for what it keeps.
  if (!waits_for_kernels_) pool_.reserve(bytes);
  wake();
}

std::unique_ptr<Buffer> ProgressThread::acquire(const wire::Schema& schema, uint64_t rows,
                                                PendingBlock& pending) {
  std::optional<Waiting> waiting;
  while (!pending.overflows) {
    if (auto buffer = pool_.try_acquire(schema, rows)) return buffer;
    const wire::WhenFull when_full = when_full_;
    if (when_full == wire::WhenFull::drop) {
      if (!std::exchange(has_dropped_, true))
        warn(
            fmt::format("the tap's memory is full, so stream '{}' drops steps, as --when-full says",
                        identity_.stream));
      return nullptr;
    }
    pending.overflows = when_full == wire::WhenFull::spill && !overflowing_.exchange(true);
    if (pending.overflows) break;
    if (!waiting) waiting.emplace(*this);
    if (waiting->is_hopeless())
      throw Error(
          "the tap's memory is full, and neither the stagers nor the spill directory answer");
    pool_.wait_for_room(pause_between_tries);
  }
  return std::make_unique<Buffer>(nullptr, schema, rows);
}

void ProgressThread::wait_during(const std::function<void()>& wait) {
  const Waiting waiting(*this);
  wait();
}

void ProgressThread::flush() {
  const Waiting waiting(*this);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::seconds(1), [this] { return unfinished_ == 0; })) {
    if (waiting.is_hopeless()) throw Error("neither the stagers nor the spill directory answer");
  }
}

void ProgressThread::close(double patience) {
  patience_ = std::min<double>(patience_, patience);
  const Waiting waiting(*this);
  std::unique_lock lock(mutex_);
  closing_ = true;
  lock.unlock();
  wake();
  lock.lock();
  while (!changed_.wait_for(lock, std::chrono::seconds(1), [this] { return stopped_; })) {
    if (waiting.is_hopeless() && patience > 0) {
      throw Error("neither the stagers nor the spill directory answer");
    }
  }
  // Here, since a tap that is closed at exit is never destroyed.
  std::thread ended = std::move(thread_);
  lock.unlock();
  if (ended.joinable()) ended.join();
  // Not before, since held blocks may still have needed a kernel.
  kernels_.stop();
}

void ProgressThread::report_loss() {
  const std::scoped_lock lock(mutex_);
  if (loss_) throw Error(*std::exchange(loss_, std::nullopt));
}

std::optional<std::string> ProgressThread::take_warning() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warning_, std::nullopt);
}

void ProgressThread::warn(std::string text) {
  const std::scoped_lock lock(mutex_);
  // One that has not been collected yet says how the trouble began.
  if (!warning_) warning_ = std::move(text);
}

void ProgressThread::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  if (link_) link_->wake();
  changed_.notify_all();
}

void ProgressThread::sleep(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return woken_; });
}

void ProgressThread::run() {
  for (bool has_failed = false; is_running_;) {
    try {
      turn();
      has_failed = false;
    } catch (const std::exception& error) {
      survive(error.what(), std::exchange(has_failed, true));
    }
  }
  const std::scoped_lock lock(mutex_);
  link_.reset();
  stopped_ = true;
  changed_.notify_all();
}

/// Follows a turn that has thrown. The first failure makes the tap spill. If the next turn fails
/// too, the blocks are dropped, so that the simulation goes on.
void ProgressThread::survive(const char* cause, bool has_failed_before) {
  try {
    tell_session(event::Failed{cause});
    if (!has_failed_before) return;
    backlog_.drop_all(cause);
    for (; PendingBlock* pending = held_.advance(true, 0); held_.pop())
      backlog_.drop(*pending, cause);
    for (; ended_taken_ < ended_.size(); ++ended_taken_) backlog_.drop(ended_[ended_taken_], cause);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is tried again
  }
  sleep(pause_between_tries);
  const std::scoped_lock lock(mutex_);
  is_running_ = !closing_ || unfinished_ > 0;
}

void ProgressThread::turn() {
  // The simulation may close these at any time, and libfabric opens sockets as it is polled.
  posix::reserve_standard_descriptors();
  event::Tick tick{.is_closing = take_ended_blocks()};
  const double since = waiting_since_;
  tick.is_pressed = since > 0 && !tick.is_closing;
  advance_held_blocks(session_.mode() != TapSession::Mode::connected ||
                      (since > 0 && posix::steady_time() - std::max(since, last_freed_) >
                                        patience_for_held * timeout()));
  tick.is_closing &= held_.empty();
  tick.end = backlog_.end();
  tick.has_blocks_in_memory = !backlog_.in_memory().empty();
  tick.has_files = backlog_.has_spilled();
  // The stager maps only the pool's present memory file.
  const auto memory = pool_.memory_file();
  for (const auto& [step, pending] : backlog_.in_memory()) {
    if (pending.overflows || !pending.lies_in(memory.get())) tick.unfit_to_offer.push_back(step);
  }
  // This comes before the offers, so that a wait that is over does not hurry the blocks after it.
  if (session_.mode() == TapSession::Mode::connected) speak();
  tell_session(tick);
  if (session_.has_no_stagers()) {
    for (const wire::VetRequest& request : kernels_.take_vet_requests())
      kernels_.accept({request.ticket, true});
  }
  if (is_running_) listen();
}

/// Moves the blocks that the simulation has ended to the backlog. Returns whether the tap is
/// closing and these were the last.
bool ProgressThread::take_ended_blocks() {
  std::unique_lock lock(mutex_);
  woken_ = false;
  if (ended_taken_ == ended_.size()) {
    ended_.clear();
    ended_taken_ = 0;
    ended_.swap(inbox_);
    inbox_.reserve(ended_.capacity());
  }
  const bool closing = closing_ && inbox_.empty();
  lock.unlock();
  for (; ended_taken_ < ended_.size(); ++ended_taken_) {
    PendingBlock& pending = ended_[ended_taken_];
    if (held_.wants(pending)) {
      held_.add(std::move(pending));
    } else {
      add_to_backlog(pending);
    }
  }
  return closing;
}

void ProgressThread::add_to_backlog(PendingBlock& pending) {
  pending.summarise(identity_.rank);
  if (pending.awaits_trigger()) tell_session(event::AwaitsTrigger{pending.step});
  backlog_.add(std::move(pending));
}

void ProgressThread::advance_held_blocks(bool lets_go) {
  for (; PendingBlock* pending = held_.advance(lets_go, kernel_time_limit_); held_.pop())
    add_to_backlog(*pending);
}

void ProgressThread::report_held(wire::Frame frame, features::Pass pass) {
  frame.kernel_source.clear();
  link_->send(
      wire::Held{std::move(frame), pass != features::Pass::final, pass == features::Pass::ids});
}

void ProgressThread::speak() {
  for (const wire::VetRequest& request : kernels_.take_vet_requests()) link_->send(request);
  link_->tell_waiting(kernels_.is_waiting() || waiting_since_ > 0);
  std::unique_lock lock(mutex_);
  const std::optional<wire::Phases> phases = phases_;
  lock.unlock();
  if (phases) link_->tell_phases(*phases);
}

/// While the disk, or a pass over a held block, is slow, the stager must still hear our heartbeats,
/// and be able to read our memory.
void ProgressThread::use_disk(const std::function<void()>& work) {
  if (!link_) return work();
  // If no thread can be started, the work is deferred, and get() does it here.
  std::future<void> done = std::async(std::launch::async | std::launch::deferred, work);
  while (done.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout) {
    try {
      std::ranges::move(link_->poll(0), std::back_inserter(received_));
    } catch (const std::exception& error) {
      received_.emplace_back(wire::Dismiss{error.what()});
      break;
    }
  }
  done.get();
}

void ProgressThread::listen() {
  if (link_) {
    std::ranges::move(link_->poll(0), std::back_inserter(received_));
    if (received_.empty()) {
      const double wait = pool_.maintain() ? 0 : session_.longest_wait();
      std::ranges::move(link_->poll(wait), std::back_inserter(received_));
    }
    backlog_.clock_offset = link_->clock_offset().value_or(backlog_.clock_offset);
    while (link_ && !received_.empty()) {
      wire::Message message = std::move(received_.front());
      received_.pop_front();
      hear(message);
    }
  } else if (!pool_.maintain()) {
    sleep(session_.longest_wait());
  }
  event::Listened listened{.patience = patience_};
  if (link_)
    listened.link = {link_->name(), link_->last_heard(), link_->has_failed(),
                     link_->fabric_error()};
  if (const double since = waiting_since_; since > 0)
    listened.waiting_since = std::max(since, last_freed_);
  tell_session(listened);
}

void ProgressThread::hear(wire::Message& message) {
  if (auto* operator_schedule = std::get_if<wire::OperatorSchedule>(&message)) {
    tell_session(*operator_schedule);
    if (const auto fence = kernels_.follow(std::move(*operator_schedule))) link_->send(*fence);
  } else if (const auto* result = std::get_if<wire::VetResult>(&message)) {
    kernels_.accept(*result);
  } else if (const auto* update = std::get_if<wire::FeatureUpdate>(&message)) {
    kernels_.learn(from_binary(update->feature_set));
  } else if (const auto* tuning = std::get_if<wire::Tuning>(&message)) {
    kernels_.tune(*tuning);
  } else if (const auto* requests = std::get_if<wire::SimulationRequests>(&message)) {
    if (requests->stop) is_asked_to_stop_ = true;
    if (requests->interval > 0) requested_interval_ = requests->interval;
  } else if (const auto* rows = std::get_if<wire::RememberedRows>(&message)) {
    held_.learn(*rows);
  } else if (const auto* decision = std::get_if<wire::Decision>(&message)) {
    tell_session(*decision);
  } else if (const auto* question = std::get_if<wire::Question>(&message)) {
    const uint64_t step = question->step - *backlog_.first_step;
    const wire::Table subjects =
        held_.subjects(step) != nullptr ? *held_.subjects(step) : backlog_.block(step).tables.at(1);
    link_->send(wire::Reply{question->step,
                            to_binary(features::answer(from_binary(question->queries), subjects))});
  } else if (const auto* release = std::get_if<wire::Release>(&message)) {
    link_->withdraw(release->step);
    tell_session(*release);
  } else if (const auto* heartbeat = std::get_if<wire::Heartbeat>(&message)) {
    tell_session(*heartbeat);
  } else if (const auto* dismissal = std::get_if<wire::Dismiss>(&message)) {
    tell_session(*dismissal);
  }
}

void ProgressThread::carry_out(const action::ReadContact&) {
  event::ContactRead read;
  try {
    read.contact = run_.read_contact();
  } catch (const Error& error) {
    read.failure = error.what();
  }
  tell_session(read);
}

void ProgressThread::carry_out(const action::InspectRun& inspect) {
  event::RunInspected run;
  try {
    // The journal's first line is random, and lasts until the run is overwritten.
    const std::string start = posix::read_file(run_.journal(), 128);
    run.run_id = start.substr(0, start.find('\n'));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the session decides what that means
  }
  if (inspect.wants_first_unused_step)
    run.first_unused_step = first_unused_step(run_.spill(inspect.settings.spill_directory));
  tell_session(run);
}

void ProgressThread::carry_out(const action::ChooseFirstStep&) {
  tell_session(event::FirstStepChosen{first_unused_step(spill_directory_)});
}

void ProgressThread::carry_out(const action::Configure& configure) {
  const wire::TapSettings& settings = configure.settings;
  spill_directory_ = run_.spill(settings.spill_directory);
  kernels_.configure(settings, configure.has_stagers);
  pool_.set_budget(settings.memory);
  kernel_time_limit_ = settings.kernel_time_limit;
  timeout_ = settings.timeout;
  waits_for_kernels_ = settings.when_late == wire::WhenLate::wait;
}

void ProgressThread::carry_out(const action::FollowFixedSchedule& follow) {
  kernels_.follow(follow.operator_schedule);
}

void ProgressThread::carry_out(const action::Connect& connect) {
  wire::Hello hello = connect.hello;
  if (const auto memory = pool_.memory_file()) {
    hello.memory_path = memory->path();
    hello.memory_name = memory->name();
  }
  auto link = std::make_unique<StagerLink>(connect.contact, std::move(hello));
  received_.clear();
  kernels_.note_new_link();
  const std::scoped_lock lock(mutex_);
  link_.swap(link);
}

void ProgressThread::carry_out(const action::Disconnect& disconnect) {
  {
    const std::scoped_lock lock(mutex_);
    link_.reset();
  }
  if (disconnect.was_admitted) pool_.stop_sharing();
  kernels_.stop_waiting();
}

void ProgressThread::carry_out(const action::LeaveReplacedRun&) {
  spill_directory_ /= "replaced";
  backlog_.records_losses = false;
}

void ProgressThread::carry_out(const action::Offer& offer) {
  wire::Block block = backlog_.block(offer.step);
  block.frame.takes_interval = takes_interval_;
  if (offer.is_quiet && !block.tables.empty())
    block.tables[0].rows = block.frame.sections[0].rows = 0;
  link_->offer(std::move(block), offer.is_mapped);
}

void ProgressThread::carry_out(const action::Spill& spill) {
  // The warning comes first, as it must be there by the time that a flush returns.
  if (!spill.reason.empty()) {
    warn(
        fmt::format("{}. From timestep {} on, stream '{}' is spilled to {}, for new stagers or "
                    "`jitstager recover` to store",
                    spill.reason, backlog_.in_memory().begin()->second.info.timestep,
                    identity_.stream, spill_directory_.string()));
  }
  backlog_.spill(spill_directory_, spill.steps);
}

void ProgressThread::carry_out(const action::WarnOfPassedOver& passed_over) {
  warn(fmt::format(
      "stream '{}' has gone on without {} of this simulation, as happens when "
      "another has continued it. They are spilled to {}, for `jitstager recover` to store",
      identity_.stream, counted(passed_over.steps, "step"), spill_directory_.string()));
}

/// An earlier simulation's ranks may have spilled up to different steps, and ours should all start
/// after the last. It is asked at the opening, before any rank of ours has spilled. A rank that
/// sees no earlier files may still choose a lower number than the others, which stagers and
/// `recover` correct.
uint64_t ProgressThread::count_earlier_steps() const {
  const Path& spill = spill_directory_;
  const auto had_other_ranks = [&] {
    const auto files = wire::spill_files_of(spill, identity_.stream, 0);
    try {
      return !files.empty() &&
             wire::read_spill_frame(files.rbegin()->second).ranks != identity_.ranks;
    } catch (const Error&) {
      return false;  // The file has just been recovered, or `recover` will report it.
    }
  };
  if (wire::spill_files_of(spill, identity_.stream, identity_.rank).empty() && !had_other_ranks())
    return 0;
  return wire::SpillOwner::find(spill, identity_.stream)
      .value_or(wire::after_last(wire::spill_files(spill)[identity_.stream]));
}

uint64_t ProgressThread::first_unused_step(const Path& spill_directory) const {
  uint64_t after_lost = 0;
  for (const wire::LostSteps& lost : wire::LostSteps::find(run_)) {
    if (lost.stream == identity_.stream)
      after_lost = std::max(after_lost, lost.first_step + lost.count);
  }
  return std::max(
      {earlier_steps_, after_lost,
       wire::after_last(wire::Catalogue(run_, false).steps()[identity_.stream]),
       wire::after_last(wire::spill_files_of(spill_directory, identity_.stream, identity_.rank))});
}

void ProgressThread::free_block(PendingBlock& pending, const std::string& loss) {
  if (pending.overflows) overflowing_ = false;
  for (PendingBlock::Part* part : pending.parts()) {
    if (part->buffer) pool_.release_landed(std::move(part->buffer));
  }
  last_progress_ = last_freed_ = posix::steady_time();
  const std::scoped_lock lock(mutex_);
  if (!loss.empty()) loss_ = loss;
  used_infos_.push_back(std::move(pending.info));
  --unfinished_;
  changed_.notify_all();
}

}  // namespace jitstager::tap
