// The stagers as they work on one step together, each on a thread that may wait. Stager 0 hands
// such jobs out in one order, so those of different streams cannot cross.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "formats/wire/data/json.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::stager {

/// Holds what other stagers have sent until a job asks for it. Thread-safe.
class Mailbox {
 public:
  void deliver(uint32_t from, std::string message);
  /// Throws Error if no message is there, and some stager has given the job up.
  std::string await(uint64_t job, uint32_t from);
  /// Drops whatever has come, or will come, for this job and earlier ones.
  void finish(uint64_t job);
  /// Gives up every job that waits, now or later.
  void close();

 private:
  struct Job {
    std::map<uint32_t, std::deque<std::string>> messages;
    std::optional<std::string> failure;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Job> jobs_;
  uint64_t finished_ = 0;
  bool closed_ = false;
};

/// In a binomial tree, whose depth is the logarithm of its size. They ascend, and each one's
/// subtree has the ranks up to the next.
std::vector<uint32_t> children_of(uint32_t rank, uint32_t size);

/// All members must make the same calls in the same order.
class Communicator {
 public:
  /// Sends a message to another member's mailbox, without waiting.
  using Post = std::function<void(uint32_t to, std::string message)>;

  /// Of one.
  Communicator() = default;
  /// Jobs count from 1.
  Communicator(uint32_t rank, uint32_t size, uint64_t job, Mailbox& mailbox, Post post)
      : rank_(rank), size_(size), job_(job), mailbox_(&mailbox), post_(std::move(post)) {}

  uint32_t rank() const { return rank_; }
  uint32_t size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  /// Runs this member's part of the job. If it throws, so do the others' that wait for it.
  void run(const std::function<void()>& part);

  /// Gives each member its entry, and returns each member's entry for us.
  std::vector<std::string> exchange(std::vector<std::string> outgoing);

  /// Up the tree. `join` adds to its first argument that of the ranks which follow. Only the leader
  /// gets the whole result.
  template <class Value, class Join>
  Value reduce(Value ours, const Join& join) {
    for (const uint32_t child : children_of(rank_, size_))
      join(ours, from_binary(receive(child)).get<Value>());
    if (!leads()) send(parent(), to_binary(ours));
    return ours;
  }
  /// Empty except at the leader.
  template <class Value>
  std::vector<Value> gather(Value ours) {
    std::vector<Value> all;
    all.push_back(std::move(ours));
    all = reduce(std::move(all), [](std::vector<Value>& earlier, std::vector<Value> later) {
      std::move(later.begin(), later.end(), std::back_inserter(earlier));
    });
    if (!leads()) all.clear();
    return all;
  }
  /// The leader's value, down the tree.
  template <class Value>
  Value broadcast(Value value) {
    if (size_ == 1) return value;
    const std::string bytes = leads() ? to_binary(value) : receive(parent());
    const std::vector<uint32_t> children = children_of(rank_, size_);
    for (auto child = children.rbegin(); child != children.rend(); ++child) send(*child, bytes);
    return leads() ? std::move(value) : from_binary(bytes).get<Value>();
  }
  template <class Value>
  std::vector<Value> all_gather(Value ours) {
    return broadcast(gather(std::move(ours)));
  }

  /// Where each member's rows start if all are put in a row, and then where the last's end.
  std::vector<uint64_t> offsets_of(uint64_t rows);

  /// Sends each member its plain values, and returns what all have sent us, in their order.
  template <class Value>
  std::vector<Value> route(std::vector<std::vector<Value>> outgoing) {
    if (size_ == 1) return std::move(outgoing[0]);
    std::vector<std::string> messages;
    messages.reserve(size_);
    for (std::vector<Value>& values : outgoing) {
      messages.emplace_back(reinterpret_cast<const char*>(values.data()),
                            values.size() * sizeof(Value));
      values = std::vector<Value>();
    }
    std::vector<Value> all;
    for (const std::string& message : exchange(std::move(messages))) {
      all.resize(all.size() + message.size() / sizeof(Value));
      std::ranges::copy(message, reinterpret_cast<char*>(all.data() + all.size()) - message.size());
    }
    return all;
  }
  /// The same for the listed rows of a table.
  wire::Table route(const wire::Table& table, const std::vector<std::vector<uint64_t>>& rows);

 private:
  uint32_t parent() const { return rank_ & (rank_ - 1); }
  void send(uint32_t to, std::string bytes);
  std::string receive(uint32_t from) { return mailbox_->await(job_, from); }

  uint32_t rank_ = 0;
  uint32_t size_ = 1;
  uint64_t job_ = 0;
  Mailbox* mailbox_ = nullptr;
  Post post_;
};

}  // namespace jitstager::stager
