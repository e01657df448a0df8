#include <mpi.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "formats/posix/error.hpp"
#include "stager/service/stager_group.hpp"

namespace jitstager::stager {
namespace {

/// A message's tag is its message's kind, plus this if more of the message follows.
constexpr int more_follows = 16;

/// On an abort, MPICH's launcher drops what it has not yet read of our standard error.
void wait_until_errors_are_read() {
  for (int milliseconds = 0, unread = 0; milliseconds < 1000; ++milliseconds) {
    if (::ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
    ::usleep(1000);
  }
}

/// No call into MPI blocks while the mutex is held, so a frozen peer cannot keep the watchdog out.
class MpiGroup : public StagerGroup {
 public:
  explicit MpiGroup(size_t max_part) : max_part_(max_part) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED)
      throw Error("this MPI was built without threads; MPI_THREAD_SERIALIZED is needed");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  ~MpiGroup() override {
    // Messages that nobody is waiting for any more must still be taken, or their sends may not end.
    wait_until([this] { return sending_.empty(); });
    MpiGroup::wait_for_all();
    wait_until([this] { return receiving_.empty(); });
    MPI_Finalize();
  }

  uint32_t rank() const override { return rank_; }
  uint32_t size() const override { return size_; }

  std::vector<std::string> all_gather(const std::string& ours) override {
    if (ours.size() > static_cast<size_t>(INT32_MAX / size_))
      throw Error("what the stagers exchange as they start is too large");
    const int size = static_cast<int>(ours.size());
    std::vector<int> sizes(size_);
    complete([&](MPI_Request* request) {
      MPI_Iallgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD, request);
    });
    std::vector<int> starts(size_);
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::string joined(starts.back() + sizes.back(), '\0');
    complete([&](MPI_Request* request) {
      MPI_Iallgatherv(ours.data(), size, MPI_BYTE, joined.data(), sizes.data(), starts.data(),
                      MPI_BYTE, MPI_COMM_WORLD, request);
    });
    std::vector<std::string> all(size_);
    for (int r = 0; r < size_; ++r) all[r] = joined.substr(starts[r], sizes[r]);
    return all;
  }

  void wait_for_all() override {
    complete([](MPI_Request* request) { MPI_Ibarrier(MPI_COMM_WORLD, request); });
  }

  void send(Kind kind, uint32_t to, std::string bytes) override {
    const std::scoped_lock lock(mutex_);
    Sending& message = sending_[to].emplace_back(Sending{std::move(bytes)});
    std::string_view rest = message.bytes;
    do {
      const std::string_view part = rest.substr(0, max_part_);
      rest.remove_prefix(part.size());
      MPI_Isend(part.data(), static_cast<int>(part.size()), MPI_BYTE, static_cast<int>(to),
                static_cast<int>(kind) + (rest.empty() ? 0 : more_follows), MPI_COMM_WORLD,
                &message.requests.emplace_back());
    } while (!rest.empty());
  }

  bool is_transferring() const override {
    const std::scoped_lock lock(mutex_);
    return !sending_.empty() || !receiving_.empty();
  }

  std::vector<Message> poll() override { return take(messages_); }
  std::vector<Message> poll_reports() override { return take(reports_); }

  std::vector<Message> await() override {
    wait_until([this] { return !messages_.empty(); });
    return take(messages_);
  }

  bool is_waiting() const override { return is_waiting_; }

  void abort(int status) override {
    const std::scoped_lock lock(mutex_);
    if (size_ > 1) {
      wait_until_errors_are_read();
      MPI_Abort(MPI_COMM_WORLD, status);
    }
    std::_Exit(status);
  }

 private:
  struct Sending {
    std::string bytes;
    std::vector<MPI_Request> requests;

    bool is_done() {
      int done = 0;
      MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
      return done != 0;
    }
  };

  struct Receiving {
    int tag;
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static bool is_done(MPI_Request& request) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  /// Starts a collective operation, and waits for it.
  void complete(const std::function<void(MPI_Request*)>& start) {
    MPI_Request request = MPI_REQUEST_NULL;
    {
      const std::scoped_lock lock(mutex_);
      start(&request);
    }
    wait_until([&request] { return is_done(request); });
  }

  /// `is_over` is called with the mutex held.
  void wait_until(const std::function<bool()>& is_over) {
    is_waiting_ = true;
    for (useconds_t pause = 50;; pause = std::min(pause + pause / 4, 2000U)) {
      std::unique_lock lock(mutex_);
      make_progress();
      if (is_over()) break;
      const bool is_busy = !sending_.empty() || !receiving_.empty();
      lock.unlock();
      ::usleep(is_busy ? 1 : pause);
    }
    is_waiting_ = false;
  }

  std::vector<Message> take(std::vector<Message>& received) {
    const std::scoped_lock lock(mutex_);
    make_progress();
    return std::exchange(received, {});
  }

  void make_progress() {
    // Open MPI's probe looks first and makes progress afterwards, so one miss proves nothing.
    for (int misses = 0; misses < 2;) {
      int found = 0;
      MPI_Status status;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
      misses = found != 0 ? 0 : misses + 1;
      if (found == 0) continue;
      int size = 0;
      MPI_Get_count(&status, MPI_BYTE, &size);
      Receiving& part = receiving_[status.MPI_SOURCE].emplace_back(
          Receiving{status.MPI_TAG, std::string(size, '\0')});
      MPI_Irecv(part.bytes.data(), size, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG,
                MPI_COMM_WORLD, &part.request);
    }
    for (auto& [from, parts] : receiving_) {
      for (; !parts.empty() && is_done(parts.front().request); parts.pop_front())
        deliver(from, parts.front());
    }
    for (auto& [to, messages] : sending_) {
      while (!messages.empty() && messages.front().is_done()) messages.pop_front();
    }
    const auto is_empty = [](const auto& entry) { return entry.second.empty(); };
    std::erase_if(receiving_, is_empty);
    std::erase_if(sending_, is_empty);
  }

  void deliver(uint32_t from, Receiving& part) {
    std::string& bytes = unfinished_[from];
    bytes = bytes.empty() ? std::move(part.bytes) : std::move(bytes) + part.bytes;
    if (part.tag >= more_follows) return;
    const auto kind = static_cast<Kind>(part.tag);
    (kind == Kind::report ? reports_ : messages_).push_back({kind, from, std::exchange(bytes, {})});
  }

  const size_t max_part_;
  int rank_ = 0;
  int size_ = 1;
  std::atomic<bool> is_waiting_ = false;
  mutable std::mutex mutex_;
  // These three are by the other stager's rank.
  std::map<uint32_t, std::list<Sending>> sending_;
  std::map<uint32_t, std::list<Receiving>> receiving_;
  std::map<uint32_t, std::string> unfinished_;
  std::vector<Message> messages_;
  std::vector<Message> reports_;
};

}  // namespace

std::unique_ptr<StagerGroup> make_mpi_group(size_t max_part) {
  return std::make_unique<MpiGroup>(max_part);
}

}  // namespace jitstager::stager
