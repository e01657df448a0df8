#include "stager/transform/communicator.hpp"

#include <numeric>

#include "formats/posix/error.hpp"

namespace jitstager::stager {
namespace {

/// Says which job a message belongs to. It is appended, so that it can be removed without a copy.
struct Stamp {
  enum Kind : uint64_t { data, failure };

  uint64_t job;
  Kind kind;
};

std::string stamped(std::string bytes, const Stamp& stamp) {
  bytes.append(reinterpret_cast<const char*>(&stamp), sizeof stamp);
  return bytes;
}

/// Views a message as a table whose columns lie one after the other.
wire::Table view_of(const wire::Schema& schema, std::string& message) {
  wire::Table table{schema, message.size() / record_width(schema)};
  char* next = message.data();
  for (const wire::Column& column : schema)
    table.columns.push_back(std::exchange(next, next + table.rows * width(column.type)));
  return table;
}

}  // namespace

void Mailbox::deliver(uint32_t from, std::string message) {
  Stamp stamp{};
  std::memcpy(&stamp, message.data() + message.size() - sizeof stamp, sizeof stamp);
  message.resize(message.size() - sizeof stamp);
  const std::scoped_lock lock(mutex_);
  if (stamp.job <= finished_) return;
  Job& job = jobs_[stamp.job];
  if (stamp.kind == Stamp::failure) {
    job.failure = job.failure.value_or(message);
  } else {
    job.messages[from].push_back(std::move(message));
  }
  changed_.notify_all();
}

std::string Mailbox::await(uint64_t job, uint32_t from) {
  std::unique_lock lock(mutex_);
  Job& own = jobs_[job];
  std::deque<std::string>& messages = own.messages[from];
  changed_.wait(lock, [&] { return closed_ || own.failure || !messages.empty(); });
  if (messages.empty()) throw Error(own.failure.value_or("the stagers are ending"));
  std::string message = std::move(messages.front());
  messages.pop_front();
  return message;
}

void Mailbox::finish(uint64_t job) {
  const std::scoped_lock lock(mutex_);
  finished_ = job;
  jobs_.erase(jobs_.begin(), jobs_.upper_bound(job));
}

void Mailbox::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

std::vector<uint32_t> children_of(uint32_t rank, uint32_t size) {
  std::vector<uint32_t> children;
  for (uint32_t bit = 1; (rank & bit) == 0 && rank + bit < size; bit *= 2)
    children.push_back(rank + bit);
  return children;
}

void Communicator::run(const std::function<void()>& part) {
  std::exception_ptr failure;
  try {
    part();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    // Other stagers tell only stager 0, which tells everyone, so a failure costs O(n) messages.
    for (uint32_t to = leads() ? 1 : 0; to < (leads() ? size_ : 1); ++to)
      post_(to, stamped(error.what(), {job_, Stamp::failure}));
  }
  if (mailbox_ != nullptr) mailbox_->finish(job_);
  if (failure) std::rethrow_exception(failure);
}

void Communicator::send(uint32_t to, std::string bytes) {
  post_(to, stamped(std::move(bytes), {job_, Stamp::data}));
}

std::vector<std::string> Communicator::exchange(std::vector<std::string> outgoing) {
  for (uint32_t ahead = 1; ahead < size_; ++ahead) {
    const uint32_t to = (rank_ + ahead) % size_;
    send(to, std::move(outgoing[to]));
  }
  for (uint32_t from = 0; from < size_; ++from) {
    if (from != rank_) outgoing[from] = receive(from);
  }
  return outgoing;
}

std::vector<uint64_t> Communicator::offsets_of(uint64_t rows) {
  std::vector<uint64_t> offsets = all_gather(rows);
  offsets.push_back(0);
  std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), uint64_t{0});
  return offsets;
}

wire::Table Communicator::route(const wire::Table& table,
                                const std::vector<std::vector<uint64_t>>& rows) {
  std::vector<std::string> messages(size_);
  for (uint32_t to = 0; to < size_; ++to) {
    messages[to].reserve(rows[to].size() * record_width(table.schema) + sizeof(Stamp));
    messages[to].resize(rows[to].size() * record_width(table.schema));
    table.take(rows[to], view_of(table.schema, messages[to]));
  }
  messages = exchange(std::move(messages));
  std::vector<wire::Table> parts(size_);
  for (uint32_t from = 0; from < size_; ++from) parts[from] = view_of(table.schema, messages[from]);
  return copy_of(table.schema, parts);
}

wire::Table Communicator::redistribute(const wire::Table& table, const std::vector<uint64_t>& from,
                                       const std::vector<uint64_t>& to) {
  const auto rows_between = [&](uint32_t sender, uint32_t receiver) {
    const uint64_t first = std::max(from[sender], to[receiver]);
    return std::max(first, std::min(from[sender + 1], to[receiver + 1])) - first;
  };
  std::vector<wire::Table> outgoing;
  for (uint64_t first = 0; outgoing.size() < size_; first += outgoing.back().rows) {
    const auto receiver = static_cast<uint32_t>(outgoing.size());
    const wire::Table& rows =
        outgoing.emplace_back(table.slice(first, rows_between(rank_, receiver)));
    if (receiver == rank_ || rows.rows == 0) continue;
    std::string message;
    for (size_t c = 0; c < rows.schema.size(); ++c) message += rows.bytes(c);
    send(receiver, std::move(message));
  }
  std::deque<std::string> messages;
  std::vector<wire::Table> parts;
  for (uint32_t sender = 0; sender < size_; ++sender) {
    if (rows_between(sender, rank_) == 0) continue;
    parts.push_back(sender == rank_
                        ? outgoing[rank_]
                        : view_of(table.schema, messages.emplace_back(receive(sender))));
  }
  return messages.empty() ? outgoing[rank_] : copy_of(table.schema, parts);
}

}  // namespace jitstager::stager
