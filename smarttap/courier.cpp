#include "smarttap/courier.hpp"

#include <fmt/format.h>

#include <chrono>

#include "formats/features/probe.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "jit/default_arithmetic.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::tap {
namespace {

constexpr double search_period = 0.1;

bool has_stagers(const wire::Contact& contact) { return !contact.addresses.empty(); }

}  // namespace

class Courier::Waiting {
 public:
  explicit Waiting(Courier& courier) : courier_(courier) {
    courier_.waiting_since_ = posix::steady_time();
  }
  ~Waiting() { courier_.waiting_since_ = 0; }

  /// The courier gives up on the stagers after one timeout. After more, the disk hangs too.
  bool is_hopeless() const {
    return posix::steady_time() -
               std::max<double>(courier_.waiting_since_, courier_.last_progress_) >
           2 * courier_.timeout_ + 60;
  }

 private:
  Courier& courier_;
};

Courier::Courier(wire::RunDirectory run, Identity identity, BufferPool& pool)
    : run_(std::move(run)),
      identity_(std::move(identity)),
      pool_(pool),
      kernels_(identity_.rank, [this] { wake(); }) {
  const std::optional<wire::Contact> contact = run_.read_contact();
  if (contact) adopt(*contact);
  try {
    if (mode_ == Mode::searching) transport::fabric_library();
  } catch (const Error& error) {
    give_up(error.what());
  }
  thread_ = posix::start_quiet_thread([this] { this->run(); });
}

Courier::~Courier() {
  close(0);
  thread_.join();
}

void Courier::submit(Parcel parcel) {
  for (const Parcel::Part* part : {&parcel.cooked, &parcel.raw}) {
    if (part->buffer) pool_.note_in_flight(*part->buffer);
  }
  {
    const std::scoped_lock lock(mutex_);
    inbox_.push_back(std::move(parcel));
    ++unfinished_;
  }
  wake();
}

std::unique_ptr<Buffer> Courier::acquire(const wire::Schema& schema, uint64_t rows) {
  if (auto buffer = pool_.try_acquire(schema, rows)) return buffer;
  const Waiting waiting(*this);
  while (!waiting.is_hopeless()) {
    pool_.wait_for_room(1);
    if (auto buffer = pool_.try_acquire(schema, rows)) return buffer;
  }
  throw Error("the tap's memory is full, and neither the stagers nor the spill directory answer");
}

void Courier::flush() {
  const Waiting waiting(*this);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::seconds(1), [this] { return unfinished_ == 0; })) {
    if (waiting.is_hopeless()) throw Error("neither the stagers nor the spill directory answer");
  }
}

void Courier::close(double patience) {
  timeout_ = std::min<double>(timeout_, patience);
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
}

void Courier::report_loss() {
  const std::scoped_lock lock(mutex_);
  if (loss_) throw Error(*std::exchange(loss_, std::nullopt));
}

std::optional<std::string> Courier::take_warning() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warning_, std::nullopt);
}

void Courier::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  if (link_) link_->wake();
  changed_.notify_all();
}

void Courier::sleep(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return woken_; });
}

void Courier::run() {
  const jit::DefaultArithmetic arithmetic;
  for (bool going = true; going;) {
    try {
      going = turn();
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }
  const std::scoped_lock lock(mutex_);
  link_.reset();
  stopped_ = true;
  changed_.notify_all();
}

bool Courier::turn() {
  std::unique_lock lock(mutex_);
  woken_ = false;
  const size_t summarised = parcels_.size();
  std::ranges::move(inbox_, std::back_inserter(parcels_));
  inbox_.clear();
  const bool closing = closing_;
  lock.unlock();
  for (size_t p = summarised; p < parcels_.size(); ++p) parcels_[p].summarise(identity_.rank);

  if (mode_ == Mode::searching) {
    if (closing && parcels_.empty() && !link_) return false;
    search();
  }
  if (mode_ == Mode::searching || mode_ == Mode::connected) {
    converse(closing);
    return true;
  }
  // A launcher that runs no stagers has itself vetted the snippet.
  for (const wire::VetRequest& request : kernels_.take_vet_requests()) {
    kernels_.accept({request.ticket, unvetted_is_safe_});
  }
  for (; !parcels_.empty(); parcels_.pop_front()) {
    if (mode_ == Mode::spilling) spill(parcels_.front());
    finish(parcels_.front());
  }
  if (closing) return false;
  pool_.maintain();
  sleep(60);
  return true;
}

void Courier::adopt(const wire::Contact& contact) {
  const wire::TapSettings& settings = contact.settings;
  kernels_.configure(settings, has_stagers(contact));
  pool_.set_budget(settings.memory);
  kernel_time_limit_ = settings.kernel_time_limit;
  timeout_ = settings.timeout;
  spill_directory_ = settings.spill_directory;
  if (has_stagers(contact)) return;

  const auto own = contact.standing_orders.find(identity_.stream);
  wire::Orders orders =
      own != contact.standing_orders.end() ? own->second : contact.standing_orders.at("");
  orders.first_step = std::max(orders.first_step, first_unused_step());
  first_step_ = orders.first_step;
  kernels_.follow(std::move(orders));
  unvetted_is_safe_ = true;
  mode_ = settings.transport == wire::Transport::null ? Mode::discarding : Mode::spilling;
}

void Courier::search() {
  if (posix::steady_time() < next_search_) return;
  next_search_ = posix::steady_time() + search_period;
  // The file may be left from a run that was killed, so we keep looking until a stager answers.
  const std::optional<wire::Contact> contact = run_.read_contact();
  if (!contact || (link_ && link_->key() == contact->key && !link_->has_failed())) return;
  adopt(*contact);
  auto link = has_stagers(*contact)
                  ? std::make_unique<StagerLink>(*contact, identity_, pool_.memory_file().get())
                  : nullptr;
  const std::scoped_lock lock(mutex_);
  link_.swap(link);
}

bool Courier::is_stuck(double since) const { return posix::steady_time() - since > timeout_; }

void Courier::converse(bool closing) {
  if (mode_ == Mode::connected) {
    for (const wire::VetRequest& request : kernels_.take_vet_requests()) link_->send(request);
    for (; offered_ < parcels_.size(); ++offered_) {
      link_->offer(parcels_[offered_], *first_step_, mapped_);
    }
    if (closing && !std::exchange(said_close_, true)) link_->send(wire::Close{});
  }
  if (link_) {
    std::vector<wire::Message> messages = link_->poll(0);
    if (messages.empty()) {
      pool_.maintain();
      messages = link_->poll(mode_ == Mode::connected ? 1 : search_period);
    }
    for (wire::Message& message : messages) handle(message);
  } else {
    sleep(search_period);
  }

  if (mode_ == Mode::connected && link_->has_failed()) {
    give_up("the connection to " + link_->name() + " broke");
  } else if (mode_ == Mode::connected && is_stuck(link_->last_heard())) {
    give_up(fmt::format("{} has been silent for {:g} s", link_->name(), timeout_.load()));
  } else if (const double since = waiting_since_;
             mode_ != Mode::spilling && since > 0 &&
             is_stuck(std::max<double>(since, last_progress_))) {
    give_up(mode_ == Mode::connected
                ? fmt::format("the stagers have made no progress for {:g} s; another rank may not "
                              "have ended the step",
                              timeout_.load())
                : fmt::format("no stagers answered at {} within {:g} s", run_.root().string(),
                              timeout_.load()));
  }
}

void Courier::handle(wire::Message& message) {
  if (mode_ == Mode::spilling) return;
  if (auto* orders = std::get_if<wire::Orders>(&message)) {
    mode_ = Mode::connected;
    first_step_ = orders->first_step;
    mapped_ = orders->mapped;
    if (const auto fence = kernels_.follow(std::move(*orders))) link_->send(*fence);
  } else if (const auto* verdict = std::get_if<wire::Verdict>(&message)) {
    kernels_.accept(*verdict);
  } else if (const auto* brief = std::get_if<wire::Brief>(&message)) {
    kernels_.learn(from_binary(brief->briefing));
  } else if (const auto* tuning = std::get_if<wire::Tuning>(&message)) {
    kernels_.tune(*tuning);
  } else if (const auto* question = std::get_if<wire::Question>(&message)) {
    const Parcel& parcel = parcels_.at(question->step - *first_step_ - parcels_.at(0).step);
    const wire::Table subjects = parcel.as_block(identity_, *first_step_).tables.at(1);
    link_->send(wire::Reply{question->step,
                            to_binary(features::answer(from_binary(question->probes), subjects))});
  } else if (const auto* release = std::get_if<wire::Release>(&message)) {
    for (; offered_ > 0 && *first_step_ + parcels_.front().step <= release->step; --offered_) {
      link_->withdraw(parcels_.front().step);
      finish(parcels_.front());
      parcels_.pop_front();
    }
  } else if (const auto* heartbeat = std::get_if<wire::Heartbeat>(&message)) {
    if (heartbeat->working) last_progress_ = posix::steady_time();
  } else if (const auto* dismissal = std::get_if<wire::Dismiss>(&message)) {
    give_up(dismissal->reason);
  }
}

void Courier::give_up(const std::string& reason) {
  {
    const std::scoped_lock lock(mutex_);
    link_.reset();
  }
  if (mode_ == Mode::connected) pool_.stop_sharing();
  if (mode_ != Mode::discarding) mode_ = Mode::spilling;
  kernels_.stop_waiting();
  reason_for_spilling_ = reason;
}

uint64_t Courier::first_unused_step() const {
  const auto after = [](const auto& steps) {
    return steps.empty() ? 0 : steps.rbegin()->first + 1;
  };
  return std::max(
      after(run_.step_files()[identity_.stream]),
      after(wire::spill_files_of(run_.spill(spill_directory_), identity_.stream, identity_.rank)));
}

void Courier::spill(const Parcel& parcel) {
  const Path directory = run_.spill(spill_directory_);
  std::optional<std::string> loss;
  try {
    if (!first_step_) first_step_ = first_unused_step();
    const wire::Block block = parcel.as_block(identity_, *first_step_);
    const Path path =
        wire::spill_file(directory, identity_.stream, identity_.rank, block.frame.step);
    std::filesystem::create_directories(path.parent_path());
    wire::write_spill_file(path, block);
  } catch (const std::exception& error) {
    loss = fmt::format("timestep {} of stream '{}' is dropped, as it could not be spilled: {}",
                       parcel.info.timestep, identity_.stream, error.what());
  }
  const std::scoped_lock lock(mutex_);
  if (loss) loss_ = loss;
  if (reason_for_spilling_.empty()) return;
  warning_ = fmt::format(
      "{}. From timestep {} on, stream '{}' is spilled to {}, for `jitstager "
      "recover` to store",
      std::exchange(reason_for_spilling_, {}), parcel.info.timestep, identity_.stream,
      directory.string());
}

void Courier::finish(Parcel& parcel) {
  for (Parcel::Part* part : {&parcel.cooked, &parcel.raw}) {
    if (part->buffer) pool_.release_landed(std::move(part->buffer));
  }
  last_progress_ = posix::steady_time();
  const std::scoped_lock lock(mutex_);
  --unfinished_;
  changed_.notify_all();
}

}  // namespace jitstager::tap
