#include "stager/scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace jitstager::stager {
namespace {

/// Steps are stored in order, so one far behind a delayed step would gain nothing by a pull, and a
/// long backlog would make every poll slow.
constexpr size_t delayed_steps_polled = 2;
/// A paced step holds this many blocks, so that one is pulled while the other is written.
constexpr size_t paced_blocks = 2;

}  // namespace

void Scheduler::open(uint64_t stream, uint64_t first_step, uint32_t first_rank, uint32_t ranks) {
  streams_[stream] = {first_step, first_rank, ranks};
}

void Scheduler::close(uint64_t stream) {
  const Stream closed = std::move(streams_.extract(stream).mapped());
  for (const auto& [index, step] : closed.steps) free(step);
  in_flight_ -= closed.in_flight;
  bytes_in_flight_ -= closed.bytes_in_flight;
}

void Scheduler::submit(uint64_t stream, Request request) {
  Stream& own = streams_.at(stream);
  own.steps_to_poll.insert(request.step);
  Step& step = own.steps[request.step];
  step.is_paced &= request.can_be_written && stack_.has_order();
  Entry& entry = step.ungranted[request.rank];
  entry.request = std::move(request);
}

void Scheduler::note_phases(uint64_t stream, uint32_t rank, const wire::Phases& phases) {
  if (phases.period > 0) streams_.at(stream).phases[rank] = phases;
}

void Scheduler::note_waiting(uint64_t stream, uint32_t rank, bool waiting) {
  std::set<uint32_t>& ranks = streams_.at(stream).waiting;
  waiting ? void(ranks.insert(rank)) : void(ranks.erase(rank));
}

void Scheduler::hurry(uint64_t stream, uint64_t end) {
  uint64_t& before = streams_.at(stream).hurry_before;
  before = std::max(before, end);
}

std::vector<Grant> Scheduler::poll(double now) {
  std::vector<Grant> grants;
  delaying_ = false;
  for (const bool has_waiting_taps : {true, false}) {
    for (auto& [id, stream] : streams_) {
      if (stream.waiting.empty() == has_waiting_taps) continue;
      size_t delayed = 0;
      for (auto index = stream.steps_to_poll.begin();
           index != stream.steps_to_poll.end() && delayed < delayed_steps_polled;) {
        if (!poll_step(id, stream, *index, now, grants)) break;
        const bool is_done = stream.steps.at(*index).ungranted.empty();
        delayed += is_done ? 0 : 1;
        index = is_done ? stream.steps_to_poll.erase(index) : std::next(index);
      }
    }
  }
  return grants;
}

bool Scheduler::poll_step(uint64_t id, Stream& stream, uint64_t index, double now,
                          std::vector<Grant>& grants) {
  Step& step = stream.steps.at(index);
  if (!has_memory(stream, step.ungranted.begin()->second)) return false;
  std::vector<std::tuple<bool, double, uint32_t>> order;
  order.reserve(step.ungranted.size());
  for (const auto& [rank, entry] : step.ungranted)
    order.emplace_back(!stream.waiting.contains(rank), stack_.order_of(entry.request), rank);
  std::ranges::sort(order);

  bool is_first = step.ungranted.size() + step.granted.size() == stream.ranks;
  for (const auto& [is_patient, key, rank] : order) {
    Entry& entry = step.ungranted.at(rank);
    if (!has_memory(stream, entry)) return false;
    const bool is_next =
        (stack_.sorts_by_attribute() ? is_first
                                     : rank == stream.first_rank + step.granted_in_a_row) &&
        (!step.is_paced || entry.is_admitted || step.held.size() < paced_blocks);
    const uint64_t allowed = entry.in_flight ? 0 : allowance(stream, entry.request, is_next, now);
    if (allowed > 0) grants.push_back(grant(id, stream, step, entry, allowed, now));
    if (allowed == 0 || !grants.back().is_last) {
      delaying_ = true;
      is_first = false;
      continue;
    }
    step.ungranted.erase(rank);
    step.granted.insert(rank);
    while (step.granted.contains(stream.first_rank + step.granted_in_a_row))
      ++step.granted_in_a_row;
  }
  return true;
}

bool Scheduler::has_memory(const Stream& stream, const Entry& entry) const {
  return entry.is_admitted || entry.request.step == stream.oldest ||
         entry.request.step < stream.needed_before || entry.request.memory == 0 ||
         memory_in_use_ + entry.request.memory <= budget_ / 2;
}

uint64_t Scheduler::allowance(const Stream& stream, const Request& request, bool is_next,
                              double now) {
  if (stream.waiting.contains(request.rank) || request.step < stream.hurry_before ||
      now - request.arrived >= schedule().max_delay) {
    return Layer::all;
  }
  const auto phases = stream.phases.find(request.rank);
  return stack_.allowance(
      request,
      {now, in_flight_, bytes_in_flight_, budget_ - memory_in_use_,
       phases != stream.phases.end() ? std::optional(phases->second) : std::nullopt, is_next});
}

Grant Scheduler::grant(uint64_t id, Stream& stream, Step& step, Entry& entry, uint64_t allowed,
                       double now) {
  Request& request = entry.request;
  if (!std::exchange(entry.is_admitted, true)) {
    entry.in_scratch = memory_in_use_ + request.memory > budget_;
    memory_in_use_ += step.held[request.rank] = entry.in_scratch ? 0 : request.memory;
    peak_memory_ = std::max(peak_memory_, memory_in_use_);
  }
  const uint64_t bytes = std::min(allowed, request.bytes - request.granted);
  request.granted += bytes;
  entry.in_flight = true;
  if (in_flight_++ == 0) busy_since_ = now;
  ++stream.in_flight;
  bytes_in_flight_ += bytes;
  stream.bytes_in_flight += bytes;
  stack_.note_grant(bytes, now);
  return {id,
          request.step,
          request.rank,
          request.granted - bytes,
          bytes,
          request.granted == request.bytes,
          entry.in_scratch};
}

void Scheduler::note_landed(const Grant& grant, double now) {
  Stream& stream = streams_.at(grant.stream);
  if (!grant.is_last) stream.steps.at(grant.step).ungranted.at(grant.rank).in_flight = false;
  --in_flight_;
  --stream.in_flight;
  bytes_in_flight_ -= grant.bytes;
  stream.bytes_in_flight -= grant.bytes;
  stack_.note_pull({grant.bytes, now - std::exchange(busy_since_, now)});
}

bool Scheduler::is_paced(uint64_t stream, uint64_t step) const {
  return streams_.at(stream).steps.at(step).is_paced;
}

void Scheduler::note_needed(uint64_t stream, uint64_t end) {
  streams_.at(stream).needed_before = end;
  hurry(stream, end);
}

void Scheduler::stop_pacing(uint64_t stream, uint64_t step) {
  std::map<uint64_t, Step>& steps = streams_.at(stream).steps;
  if (steps.contains(step)) steps[step].is_paced = false;
}

void Scheduler::note_written(uint64_t stream, uint64_t step, uint32_t rank) {
  std::map<uint64_t, Step>& steps = streams_.at(stream).steps;
  if (steps.contains(step)) memory_in_use_ -= steps[step].held.extract(rank).mapped();
}

void Scheduler::free(const Step& step) {
  for (const auto& [rank, memory] : step.held) memory_in_use_ -= memory;
}

void Scheduler::settle(uint64_t stream) {
  Stream& own = streams_.at(stream);
  if (const auto step = own.steps.extract(own.oldest++)) free(step.mapped());
}

}  // namespace jitstager::stager
