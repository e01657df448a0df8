#include "smarttap/progress_thread.hpp"

#include <fmt/format.h>

#include <chrono>
#include <future>

#include "formats/features/range_query.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::tap {
namespace {

constexpr double search_period = 0.1;
/// While spilling, which may go on for days with every rank reading the one contact file.
constexpr double slow_search_period = 0.5;

bool has_stagers(const wire::Contact& contact) { return !contact.addresses.empty(); }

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

ProgressThread::ProgressThread(wire::RunDirectory run, Identity identity, BufferPool& pool)
    : run_(std::move(run)),
      identity_(std::move(identity)),
      pool_(pool),
      backlog_(run_, identity_, std::bind_front(&ProgressThread::free_block, this),
               std::bind_front(&ProgressThread::use_disk, this)),
      kernels_(identity_.rank, [this] { wake(); }) {
  const std::optional<wire::Contact> contact = run_.read_contact();
  if (contact) adopt(*contact);
  if (!has_no_stagers_) earlier_steps_ = count_earlier_steps();
  try {
    if (mode_ == Mode::searching) transport::fabric_library();
  } catch (const Error& error) {
    give_up(error.what());
    next_search_ = HUGE_VAL;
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
    pool_.wait_for_room(search_period);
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
  kernels_.stop();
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
  for (bool going = true, has_failed = false; going;) {
    try {
      going = turn();
      has_failed = false;
    } catch (const std::exception& error) {
      going = survive(error.what(), std::exchange(has_failed, true));
    }
  }
  const std::scoped_lock lock(mutex_);
  link_.reset();
  stopped_ = true;
  changed_.notify_all();
}

/// Follows a turn that has thrown, and returns whether to go on. The first failure makes the tap
/// spill. If the next turn fails too, the blocks are dropped, so that the simulation goes on.
bool ProgressThread::survive(const char* cause, bool has_failed_before) {
  try {
    give_up(cause);
    if (!has_failed_before) return true;
    backlog_.drop_all(cause);
    for (; ended_taken_ < ended_.size(); ++ended_taken_) backlog_.drop(ended_[ended_taken_], cause);
  } catch (
      const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is tried again after a pause
  }
  sleep(slow_search_period);
  const std::scoped_lock lock(mutex_);
  return !closing_ || unfinished_ > 0;
}

bool ProgressThread::turn() {
  // The simulation may close these at any time, and libfabric opens sockets as it is polled.
  posix::reserve_standard_descriptors();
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
    ended_[ended_taken_].summarise(identity_.rank);
    backlog_.add(std::move(ended_[ended_taken_]));
  }
  if (mode_ == Mode::spilling) spill_all();
  if (has_no_stagers_) return turn_without_stagers(closing);
  if (mode_ == Mode::connected) {
    speak(closing);
  } else {
    if (closing && backlog_.empty() && (!link_ || mode_ == Mode::spilling)) return false;
    search(closing);
    // What is spilled is safe, so a closing tap waits only for stagers that it has not yet tried.
    if (closing && mode_ == Mode::spilling && !has_no_stagers_ &&
        (!link_ || link_->key() == failed_key_))
      return false;
  }
  if (!has_no_stagers_) listen();
  return true;
}

bool ProgressThread::turn_without_stagers(bool closing) {
  for (const wire::VetRequest& request : kernels_.take_vet_requests())
    kernels_.accept({request.ticket, true});
  backlog_.settle(backlog_.end());
  if (closing) return false;
  pool_.maintain();
  sleep(60);
  return true;
}

void ProgressThread::adopt(const wire::Contact& contact) {
  settings_ = contact.settings;
  kernels_.configure(settings_, has_stagers(contact));
  pool_.set_budget(settings_.memory);
  kernel_time_limit_ = settings_.kernel_time_limit;
  timeout_ = settings_.timeout;
  // A tap cannot spill beside stagers that have yet to tell it its steps' numbers.
  when_full_ =
      settings_.when_full == wire::WhenFull::drop ? wire::WhenFull::drop : wire::WhenFull::wait;
  if (has_stagers(contact)) return;

  const auto own = contact.fixed_schedules.find(identity_.stream);
  wire::OperatorSchedule operator_schedule =
      own != contact.fixed_schedules.end() ? own->second : contact.fixed_schedules.at("");
  operator_schedule.first_step = std::max(operator_schedule.first_step, first_unused_step());
  backlog_.first_step = operator_schedule.first_step;
  kernels_.follow(std::move(operator_schedule));
  has_no_stagers_ = true;
  mode_ = settings_.transport == wire::Transport::null ? Mode::discarding : Mode::spilling;
}

void ProgressThread::search(bool closing) {
  const double now = posix::steady_time();
  const bool is_last_chance =
      closing && mode_ == Mode::spilling && !link_ && std::isfinite(next_search_);
  if (now < next_search_ && !is_last_chance) return;
  next_search_ = now + (mode_ == Mode::searching ? search_period : slow_search_period);
  // The file may be left from a run that was killed, so we keep looking until a stager answers.
  std::optional<wire::Contact> contact;
  try {
    contact = run_.read_contact();
  } catch (const Error&) {
    if (mode_ == Mode::searching) throw;
  }
  if (!contact || (link_ && link_->key() == contact->key && !link_->has_failed())) return;
  if (mode_ == Mode::spilling &&
      (!has_stagers(*contact) || (contact->key == failed_key_ && (closing || now < retry_at_))))
    return;
  // Until there is a link, these stagers count as failed: making one may throw.
  const std::string failed_before = std::exchange(failed_key_, contact->key);
  if (!run_id_.empty() && read_run_id() != run_id_) return leave_replaced_run();
  adopt(*contact);
  if (!has_stagers(*contact)) return;
  if (mode_ == Mode::spilling) number_steps_alone();
  wire::Hello hello{.stream = identity_.stream,
                    .rank = identity_.rank,
                    .ranks = identity_.ranks,
                    .opens_alone = backlog_.opens_alone && run_id_.empty(),
                    .tap = identity_.tap,
                    .local_step = backlog_.oldest(),
                    .job = identity_.job};
  if (backlog_.first_step) hello.resume_step = *backlog_.first_step + backlog_.oldest();
  if (const auto memory = pool_.memory_file()) {
    hello.memory_path = memory->path();
    hello.memory_name = memory->name();
  }
  auto link = std::make_unique<StagerLink>(*contact, std::move(hello));
  failed_key_ = failed_before;
  received_.clear();
  const std::scoped_lock lock(mutex_);
  link_.swap(link);
}

void ProgressThread::leave_replaced_run() {
  give_up("");
  next_search_ = HUGE_VAL;
  settings_.spill_directory = run_.spill(settings_.spill_directory) / "replaced";
  reason_for_spilling_ = "another run has overwritten this tap's";
  backlog_.records_losses = false;
}

bool ProgressThread::is_stuck(double since) const {
  return posix::steady_time() - since > timeout();
}

void ProgressThread::speak(bool closing) {
  for (const wire::VetRequest& request : kernels_.take_vet_requests()) link_->send(request);
  // The stager maps only the pool's present memory file.
  const auto memory = pool_.memory_file();
  backlog_.spill(run_.spill(settings_.spill_directory), [&](const PendingBlock& pending) {
    const bool is_passed_over = pending.step < backlog_.oldest();
    return is_passed_over ||
           (pending.step >= next_offer_ && (pending.overflows || !pending.lies_in(memory.get())));
  });
  backlog_.settle(backlog_.oldest());
  // A backlog on disk is no reason to hold the simulation up.
  when_full_ = backlog_.has_spilled() ? wire::WhenFull::spill : settings_.when_full;
  // First, so that a wait that is over does not hurry the blocks that follow it.
  link_->tell_waiting(kernels_.is_waiting() || waiting_since_ > 0);
  std::unique_lock lock(mutex_);
  const std::optional<wire::Phases> phases = phases_;
  lock.unlock();
  if (phases) link_->tell_phases(*phases);
  const uint64_t end = std::min(backlog_.end(), backlog_.oldest() + BufferPool::max_in_flight);
  for (; next_offer_ < end; ++next_offer_) link_->offer(backlog_.block(next_offer_), mapped_);
  if (closing && next_offer_ >= backlog_.end()) link_->close();
}

/// While the disk is slow the stager must still hear our heartbeats, and be able to read our
/// memory.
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
      pool_.maintain();
      std::ranges::move(link_->poll(mode_ == Mode::connected ? 1 : search_period),
                        std::back_inserter(received_));
    }
    backlog_.clock_offset = link_->clock_offset().value_or(backlog_.clock_offset);
    while (link_ && !received_.empty()) {
      wire::Message message = std::move(received_.front());
      received_.pop_front();
      handle(message);
    }
  } else {
    pool_.maintain();
    sleep(mode_ == Mode::searching ? search_period : slow_search_period);
  }
  check_deadlines();
}

void ProgressThread::check_deadlines() {
  const double since = waiting_since_;
  const bool has_waited_too_long = since > 0 && is_stuck(std::max<double>(since, last_progress_));
  if (link_ && mode_ != Mode::searching && link_->has_failed()) {
    give_up("the connection to " + link_->name() + " broke" + link_->fabric_error());
  } else if (link_ && mode_ != Mode::searching && is_stuck(link_->last_heard())) {
    give_up(fmt::format("{} has been silent for {:g} s{}", link_->name(), timeout(),
                        link_->fabric_error()));
  } else if (has_waited_too_long && mode_ == Mode::connected) {
    give_up(fmt::format("the stagers have made no progress for {:g} s{}{}", timeout(),
                        waiting_for_.empty() ? "" : ", as they wait for ", waiting_for_));
  } else if (has_waited_too_long && (mode_ == Mode::searching || link_)) {
    give_up(
        fmt::format("no stagers answered at {} within {:g} s", run_.root().string(), timeout()));
  }
}

/// The journal's first line, which is random and lasts until the run is overwritten.
std::string ProgressThread::read_run_id() const {
  const std::string start = posix::read_file(run_.journal(), 128);
  return start.substr(0, start.find('\n'));
}

void ProgressThread::connect(const wire::OperatorSchedule& operator_schedule) {
  run_id_ = read_run_id();
  // This changes only for a tap that has been alone, and so has cooked nothing.
  backlog_.first_step = operator_schedule.first_step - operator_schedule.first_local_step;
  uint64_t passed_over =
      std::max(operator_schedule.first_local_step, backlog_.oldest()) - backlog_.oldest();
  for (const auto& [first, end] : operator_schedule.stored) {
    backlog_.forget_stored({first, end});
    passed_over -= std::max(end, backlog_.oldest()) - std::max(first, backlog_.oldest());
  }
  const Path directory = run_.spill(settings_.spill_directory);
  if (passed_over > 0) {
    warn(fmt::format(
        "stream '{}' has gone on without {} steps of this simulation, as happens when "
        "another has continued it. They are spilled to {}, for `jitstager recover` to store",
        identity_.stream, passed_over, directory.string()));
  }
  if (mode_ == Mode::spilling) spill_all();
  backlog_.spill(directory, [&operator_schedule](const PendingBlock& pending) {
    return pending.step < operator_schedule.first_local_step;
  });
  backlog_.settle(operator_schedule.first_local_step);
  next_offer_ = operator_schedule.first_local_step;
  waiting_for_.clear();
  mapped_ = operator_schedule.mapped;
  mode_ = Mode::connected;
  last_progress_ = posix::steady_time();
  kernels_.start_over();
}

void ProgressThread::handle(wire::Message& message) {
  if (auto* operator_schedule = std::get_if<wire::OperatorSchedule>(&message)) {
    if (mode_ != Mode::connected) connect(*operator_schedule);
    if (const auto fence = kernels_.follow(std::move(*operator_schedule))) link_->send(*fence);
  } else if (const auto* result = std::get_if<wire::VetResult>(&message)) {
    kernels_.accept(*result);
  } else if (const auto* update = std::get_if<wire::FeatureUpdate>(&message)) {
    kernels_.learn(from_binary(update->feature_set));
  } else if (const auto* tuning = std::get_if<wire::Tuning>(&message)) {
    kernels_.tune(*tuning);
  } else if (const auto* question = std::get_if<wire::Question>(&message)) {
    const wire::Table subjects = backlog_.block(question->step - *backlog_.first_step).tables.at(1);
    link_->send(wire::Reply{question->step,
                            to_binary(features::answer(from_binary(question->queries), subjects))});
  } else if (const auto* release = std::get_if<wire::Release>(&message)) {
    link_->withdraw(release->step);
    const uint64_t step = release->step - *backlog_.first_step;
    // A step that has become a gap keeps its spill file, in case `recover` can do better.
    if (release->is_stored) backlog_.forget_stored({step, step + 1});
    backlog_.settle(step + 1);
    last_progress_ = posix::steady_time();
    failures_ = 0;
  } else if (const auto* heartbeat = std::get_if<wire::Heartbeat>(&message)) {
    last_progress_ = std::max<double>(last_progress_, posix::steady_time() - heartbeat->idle);
    waiting_for_ = heartbeat->waiting_for;
  } else if (const auto* dismissal = std::get_if<wire::Dismiss>(&message)) {
    give_up(dismissal->reason);
  }
}

void ProgressThread::give_up(const std::string& reason) {
  if (link_) failed_key_ = link_->key();
  retry_at_ = posix::steady_time() + std::ldexp(std::min(timeout(), 4.0), std::min(failures_++, 6));
  {
    const std::scoped_lock lock(mutex_);
    link_.reset();
  }
  if (mode_ == Mode::connected) pool_.stop_sharing();
  if (mode_ == Mode::connected || mode_ == Mode::searching) {
    reason_for_spilling_ = reason;
    mode_ = Mode::spilling;
  }
  if (when_full_ == wire::WhenFull::spill) when_full_ = wire::WhenFull::wait;
  kernels_.stop_waiting();
}

/// An earlier simulation's ranks may have spilled up to different steps, and ours should all start
/// after the last. It is asked at the opening, before any rank of ours has spilled. A rank that
/// sees no earlier files may still choose a lower number than the others, which stagers and
/// `recover` correct.
uint64_t ProgressThread::count_earlier_steps() const {
  const Path spill = run_.spill(settings_.spill_directory);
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

uint64_t ProgressThread::first_unused_step() const {
  uint64_t after_lost = 0;
  for (const wire::LostSteps& lost : wire::LostSteps::find(run_)) {
    if (lost.stream == identity_.stream)
      after_lost = std::max(after_lost, lost.first_step + lost.count);
  }
  return std::max({earlier_steps_, after_lost,
                   wire::after_last(wire::Catalogue(run_, false).steps()[identity_.stream]),
                   wire::after_last(wire::spill_files_of(run_.spill(settings_.spill_directory),
                                                         identity_.stream, identity_.rank))});
}

void ProgressThread::number_steps_alone() {
  if (backlog_.first_step) return;
  backlog_.first_step = first_unused_step();
  backlog_.opens_alone = true;
}

void ProgressThread::spill_all() {
  if (backlog_.empty()) return;
  number_steps_alone();
  const Path directory = run_.spill(settings_.spill_directory);
  // The warning must be there by the time that a flush returns.
  backlog_.spill(directory, [&](const PendingBlock& pending) {
    if (reason_for_spilling_.empty()) return true;
    warn(
        fmt::format("{}. From timestep {} on, stream '{}' is spilled to {}, for new stagers or "
                    "`jitstager recover` to store",
                    std::exchange(reason_for_spilling_, {}), pending.info.timestep,
                    identity_.stream, directory.string()));
    return true;
  });
}

void ProgressThread::free_block(PendingBlock& pending, const std::string& loss) {
  if (pending.overflows) overflowing_ = false;
  for (PendingBlock::Part* part : pending.parts()) {
    if (part->buffer) pool_.release_landed(std::move(part->buffer));
  }
  last_progress_ = posix::steady_time();
  const std::scoped_lock lock(mutex_);
  if (!loss.empty()) loss_ = loss;
  used_infos_.push_back(std::move(pending.info));
  --unfinished_;
  changed_.notify_all();
}

}  // namespace jitstager::tap
