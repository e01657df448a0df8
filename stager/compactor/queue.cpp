#include "stager/compactor/queue.hpp"

#include "formats/grid/overlay.hpp"

namespace jitstager::stager {
namespace {

constexpr std::chrono::milliseconds longest_wait(200);

}  // namespace

void WriteQueue::offer(const std::string& stream, uint64_t step, uint32_t ranks,
                       std::shared_ptr<const grid::ArrayWrites> writes) {
  const std::scoped_lock lock(mutex_);
  streams_[stream].ranks = ranks;
  streams_[stream].steps[step] = std::move(writes);
  changed_.notify_all();
}

void WriteQueue::settle(const std::string& stream, uint64_t end) {
  const std::scoped_lock lock(mutex_);
  Stream& own = streams_[stream];
  own.settled = end;
  own.steps.erase(own.steps.begin(), own.steps.lower_bound(end));
  changed_.notify_all();
}

void WriteQueue::withdraw(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  streams_[stream].steps.clear();
}

uint64_t WriteQueue::take_stolen(const std::string& stream) {
  const std::shared_lock lock(mutex_);
  const auto found = streams_.find(stream);
  return found != streams_.end() ? found->second.stolen.exchange(0) : 0;
}

CommandReply WriteQueue::answer(const grid::ReadRequest& request) {
  using State = grid::QueuedReadReply::State;
  std::shared_lock lock(mutex_);
  grid::QueuedReadReply reply;
  changed_.wait_for(lock, longest_wait, [&] {
    const auto found = streams_.find(request.stream);
    if (found != streams_.end() && found->second.settled > request.step)
      reply.state = State::settled;
    if (found != streams_.end() && found->second.steps.contains(request.step))
      reply.state = State::queued;
    return reply.state != State::pending;
  });
  if (reply.state != State::queued) return {reply};
  Stream& stream = streams_.at(request.stream);
  const grid::ArrayWrites& writes = *stream.steps.at(request.step);
  reply.ranks = stream.ranks;
  if (!writes.arrays.contains(request.array)) return {reply};
  const auto& [array, cells] = writes.arrays.at(request.array);
  reply.array = array;
  if (request.slab.empty()) return {reply};

  const grid::Slab read = grid::slab_at(request.slab, 0, request.slab.size() / 3);
  check_slab(array, read);
  const grid::SplitRead split_read = steal(read, slabs_of(cells));
  reply.is_whole = split_read.rest.empty();
  uint64_t count = 0;
  for (const grid::Visible& part : split_read.stolen) count += volume(part.slab);
  const wire::Table values = wire::Table::allocate({{array.name, array.type}}, count);
  char* next = values.columns[0];
  for (const grid::Visible& part : split_read.stolen) {
    const grid::Cells packed = grid::Cells::packed(part.slab, next, width(array.type));
    copy_common(cells[part.write], packed);
    grid::append_to(reply.slabs, part.slab);
    next += packed.bytes();
  }
  stream.stolen += values.size_in_bytes();
  return {reply, {values}};
}

}  // namespace jitstager::stager
