#include "stager/protocol/leader.hpp"

#include <fmt/format.h>

#include "stager/control/deadlines.hpp"

namespace jitstager::stager {
namespace {

/// Stagers without a launcher wait this long, after the last stream closes, for another to open.
constexpr double linger = 1.5;
/// Under --no-store, how long they stay for subscribers to take the last steps.
constexpr double subscriber_wait = 10;

}  // namespace

Leader::Leader(const Launch& launch, Outbox& out, double now)
    : launch_(launch),
      out_(out),
      swaps_(launch, streams_, out),
      placements_{{"", {launch.taps.placement, launch.max_overhead}}},
      last_open_(now) {}

LeaderSession* Leader::session(uint64_t id) {
  for (auto& [stream, session] : streams_.open) {
    if (session.id() == id) return &session;
  }
  return nullptr;
}

PlacementSetting& Leader::placement_of(const std::string& stream) {
  return placements_.try_emplace(stream, placements_.at("")).first->second;
}

void Leader::on(const event::PlacementWanted& wanted) {
  for (const std::string& stream : wanted.streams) {
    PlacementSetting& setting = placement_of(stream);
    setting = {wanted.adjustment.placement.value_or(setting.placement),
               wanted.adjustment.max_overhead.value_or(setting.max_overhead)};
    if (streams_.open.contains(stream)) streams_.open.at(stream).features().instruct(setting);
  }
}

void Leader::on(const event::ResumePointFound& found) {
  streams_.opening.erase(found.stream);
  if (is_halting_) return;
  awaited_.erase(found.stream);
  streams_.open.try_emplace(found.stream, ++streams_.last_session, found, launch_,
                            placement_of(found.stream), out_);
  if (streams_.cut_off.erase(found.stream) > 0)
    streams_.open.at(found.stream).note_earlier_cut_off();
}

void Leader::on(const event::RequestWanted& wanted) {
  for (const std::string& stream : wanted.streams) {
    if (streams_.open.contains(stream)) streams_.open.at(stream).request(wanted.requests);
  }
}

void Leader::on(const event::TriggerWanted& wanted) {
  for (const std::string& stream : wanted.streams) {
    if (streams_.open.contains(stream)) streams_.open.at(stream).fire_by_hand();
  }
}

void Leader::halt(bool has_failed) {
  has_failed_ |= has_failed;
  if (std::exchange(is_halting_, true)) return;
  for (auto& [stream, session] : streams_.open) session.halt();
  out_.to_all(peer::Halt{});
}

void Leader::advance(double now) {
  swaps_.advance(now);
  if (!swaps_.holds_streams()) {
    for (const peer::Join& join : std::exchange(joins_, {})) {
      const std::string& stream = join.hello.stream;
      // A join that crossed the end of the session it was meant for is made again if it still
      // matters.
      if (is_halting_ || streams_.open.contains(stream) || join.last_session < last_ended_[stream])
        continue;
      if (streams_.opening.insert(stream).second)
        out_.add(action::FindResumePoint{join.hello, last_ended_[stream] == 0,
                                         awaited_.contains(stream)});
    }
  }
  for (auto entry = streams_.open.begin(); entry != streams_.open.end();) {
    auto& [stream, session] = *entry;
    last_open_ = now;
    if (session.advance(now)) {
      ++entry;
      continue;
    }
    last_ended_[stream] = session.id();
    if (session.is_cut_off()) streams_.cut_off.insert(stream);
    if (session.expects_restart()) awaited_.insert(stream);
    entry = streams_.open.erase(entry);
  }
}

void Leader::consider_ending(const event::Tick& tick, double now) {
  if (!streams_.open.empty() || !streams_.opening.empty() || !joins_.empty() || has_closed_run_)
    return;
  const double quiet = now - last_open_;
  if (is_halting_) {
    if (tick.is_storing || swaps_.is_busy() ||
        (tick.has_late_subscribers && quiet <= subscriber_wait))
      return;
    has_closed_run_ = true;
    return out_.add(action::CloseRun{has_failed_ || !awaited_.empty()});
  }
  if (launch_.launcher_pid != 0) return;  // The launcher says when to end.
  if (streams_.last_session > 0) {
    if (quiet > (awaited_.empty() ? linger : lost_tap_wait)) halt(false);
  } else if (quiet > launch_.first_tap_timeout && launch_.upstream.empty()) {
    out_.add(action::Report{
        fmt::format("no tap connected within {:g} s; the simulation needs JITSTAGER_OUT={}",
                    launch_.first_tap_timeout, launch_.out),
        true});
    halt(true);
  }
}

}  // namespace jitstager::stager
