// Collective operations among the stagers, like MPI's, for code that runs on the storing thread and
// may block. A "job" is one piece of work that all stagers do together, such as storing a step.
// Stager 0 (the leader) numbers the jobs, and all run them in that order, so the jobs of different
// streams cannot deadlock.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "formats/wire/data/json.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::stager {

/// Holds other stagers' messages until a job asks for them. Thread-safe: the main thread delivers,
/// and the storing thread waits.
class Mailbox {
 public:
  void deliver(uint32_t from, std::string message);
  /// Waits for the job's next message from a stager. Throws Error if none is queued and the job has
  /// failed on some stager.
  std::string await(uint64_t job, uint32_t from);
  /// Drops whatever has come, or will come, for this job and earlier ones.
  void finish(uint64_t job);
  /// Makes await() throw instead of waiting, now and from here on.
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

/// A rank's children in the binomial tree rooted at rank 0, in ascending order. Each child's
/// subtree holds the ranks from that child up to the next.
std::vector<uint32_t> children_of(uint32_t rank, uint32_t size);
constexpr uint32_t parent_of(uint32_t rank) { return rank & (rank - 1); }

/// One stager's handle on one job. Its operations are collective: all members must make the same
/// calls in the same order.
class Communicator {
 public:
  /// Sends a message to another member's mailbox, without waiting.
  using Post = std::function<void(uint32_t to, std::string message)>;

  /// A communicator whose only member is the caller.
  Communicator() = default;
  /// Jobs count from 1.
  Communicator(uint32_t rank, uint32_t size, uint64_t job, Mailbox& mailbox, Post post)
      : rank_(rank), size_(size), job_(job), mailbox_(&mailbox), post_(std::move(post)) {}

  uint32_t rank() const { return rank_; }
  uint32_t size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  /// Runs this member's part of the job. If it throws, the members that wait for it throw too.
  void run(const std::function<void()>& part);

  /// All-to-all: sends `outgoing[r]` to member r, and returns what each member has sent to this
  /// one.
  std::vector<std::string> exchange(std::vector<std::string> outgoing);

  /// Combines the members' values up the tree, in rank order: `join(a, b)` merges into `a` the
  /// value `b` of later ranks. Only the leader gets the complete result.
  template <class Value, class Join>
  Value reduce(Value ours, const Join& join) {
    for (const uint32_t child : children_of(rank_, size_))
      join(ours, from_binary(receive(child)).get<Value>());
    if (!leads()) send(parent(), to_binary(ours));
    return ours;
  }
  /// Returns all members' values, in rank order, on the leader, and an empty vector elsewhere.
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
  /// Returns the leader's value on every member.
  template <class Value>
  Value broadcast(Value value) {
    if (size_ == 1) return value;
    const std::string bytes = leads() ? to_binary(value) : receive(parent());
    const std::vector<uint32_t> children = children_of(rank_, size_);
    for (auto child = children.rbegin(); child != children.rend(); ++child) send(*child, bytes);
    return leads() ? std::move(value) : from_binary(bytes).get<Value>();
  }
  /// Returns `all[r]` on member r. Only the leader's `all` is read.
  template <class Value>
  Value scatter(std::vector<Value> all) {
    if (!leads()) all = from_binary(receive(parent())).get<std::vector<Value>>();
    const std::vector<uint32_t> children = children_of(rank_, size_);
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
      const auto subtree = all.begin() + (*child - rank_);
      send(*child, to_binary(std::vector<Value>(subtree, all.end())));
      all.erase(subtree, all.end());
    }
    return std::move(all.front());
  }
  template <class Value>
  std::vector<Value> all_gather(Value ours) {
    return broadcast(gather(std::move(ours)));
  }

  /// Returns each member's first row if all members' rows are concatenated, and then the total.
  std::vector<uint64_t> offsets_of(uint64_t rows);

  /// All-to-all for trivially copyable values. Returns what the members have sent to this one,
  /// concatenated in rank order.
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
  /// All-to-all for a table: member r gets the rows that `rows[r]` lists.
  wire::Table route(const wire::Table& table, const std::vector<std::vector<uint64_t>>& rows);
  /// Moves the borders between the members' rows, which keep their order. `from` and `to` are as
  /// offsets_of() gives them. Only members that have rows in common exchange a message.
  wire::Table redistribute(const wire::Table& table, const std::vector<uint64_t>& from,
                           const std::vector<uint64_t>& to);

 private:
  uint32_t parent() const { return parent_of(rank_); }
  void send(uint32_t to, std::string bytes);
  std::string receive(uint32_t from) { return mailbox_->await(job_, from); }

  uint32_t rank_ = 0;
  uint32_t size_ = 1;
  uint64_t job_ = 0;
  Mailbox* mailbox_ = nullptr;
  Post post_;
};

}  // namespace jitstager::stager
