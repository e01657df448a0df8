#include "stager/run/operator_history.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"

namespace jitstager::stager {
namespace {

bool is_same_snippet(wire::Operator a, const wire::Operator& b) {
  a.file = b.file;
  return a == b;
}

bool has_number(const wire::History& history, uint32_t number) {
  return std::ranges::count(history, number, &wire::Version::number) > 0;
}

}  // namespace

void OperatorHistory::record(const std::string& stream, const wire::Version& version) {
  if (!stream.empty()) record_(stream, version);
  add(stream, version);
}

void OperatorHistory::begin_launch(const Launch& previous, const NextStep& next_step) {
  histories_.erase("");
  for (const auto& [stream, history] : histories_) {
    const wire::Operator& op = launch_.operator_for(stream);
    const wire::Operator& before = previous.operator_for(stream);
    if (is_same_snippet(before, op)) continue;
    const uint32_t number = next_number(history);
    const uint64_t first_step = next_step(stream);
    const wire::Version current = version_at(history, first_step);
    wire::Version version{number, first_step, op, {}, current.assigned};
    // As for `set`, what STEER has assigned to the other PARAMs stands.
    if (op.source != current.op.source) version.assigned = {{"", number}};
    for (const auto& [name, value] : op.parameters) {
      if (!before.parameters.contains(name) || before.parameters.at(name) != value)
        version.assigned[name] = number;
    }
    record(stream, version);
  }
}

std::vector<std::string> OperatorHistory::streams() const {
  std::vector<std::string> names;
  for (const auto& [stream, history] : histories_) {
    if (!stream.empty()) names.push_back(stream);
  }
  return names;
}

const wire::History& OperatorHistory::of(const std::string& stream) {
  if (contains(stream)) return histories_[stream];
  wire::History first{{1, 0, launch_.operator_for(stream)}};
  if (launch_.histories.contains(stream)) {
    first = launch_.histories.at(stream);
  } else if (contains("") && !launch_.operators.contains(stream)) {
    first = histories_[""];
  }
  for (const wire::Version& version : first) record(stream, version);
  return histories_[stream];
}

wire::Version OperatorHistory::note_cooked(const std::string& stream, uint64_t step,
                                           int64_t timestep, uint32_t number) {
  // A booked version goes on waiting if taps that never heard of it pass its timestep.
  const auto is_used_and_awaited = [number](const wire::Version& version) {
    return version.number == number && version.awaited_timestep;
  };
  if (std::ranges::any_of(of(stream), is_used_and_awaited)) {
    wire::History begun = of(stream);
    begin_awaited(begun, step, timestep);
    for (const wire::Version& version : begun) {
      if (std::ranges::count(of(stream), version) > 0) continue;
      record(stream, version);
      if (inherited_.contains(stream) && has_number(inherited_[stream], version.number))
        add_version(inherited_[stream], version);
    }
  }
  // A session may have opened before the recovery of an earlier one's steps began such a version.
  const wire::Version& planned = version_at(of(stream), step);
  const auto used = std::ranges::find(of(stream), number, &wire::Version::number);
  return planned.number == number || used == of(stream).end() ? planned : *used;
}

Booking OperatorHistory::plan(std::map<std::string, wire::Version> versions,
                              std::optional<uint64_t> at_step, const NextStep& earliest) {
  Booking booking{std::move(versions)};
  for (auto& [stream, version] : booking.versions) {
    const uint64_t first = earliest(stream);
    if (at_step && *at_step < first) {
      throw UsageError(
          fmt::format("step {} of '{}' has already begun; the earliest that can change is {}",
                      *at_step, stream, first));
    }
    version.first_step = at_step.value_or(first);
    for (const wire::Version& booked : versions_from(of(stream), version.first_step)) {
      if (booked.awaited_timestep > version.awaited_timestep) {
        booking.warnings += fmt::format(
            "operator {0} still takes over at timestep {1}; a change with --at-timestep {1} "
            "replaces it\n",
            booked.number, *booked.awaited_timestep);
      }
      if (booked.first_step <= version.first_step) continue;
      booking.warnings += fmt::format(
          "operator {0} still takes over at step {1}; a change with --at-step {1} replaces it\n",
          booked.number, booked.first_step);
    }
  }
  return booking;
}

std::vector<std::string> OperatorHistory::reinstate(const std::string& stream) {
  std::vector<std::string> warnings;
  const auto inherited = inherited_.extract(stream);
  if (inherited.empty()) return warnings;
  const wire::History now = histories_.at(stream);
  for (const wire::Version& added : now) {
    if (std::ranges::count(inherited.mapped(), added) > 0) continue;
    wire::Version old = version_at(inherited.mapped(), added.first_step);
    old.first_step = added.first_step;
    record(stream, old);
    warnings.push_back(
        fmt::format("the taps of '{}' have been running operator {}, so that stays; `jitstager "
                    "swap --to-version {}` changes it",
                    stream, old.number, added.number));
  }
  return warnings;
}

}  // namespace jitstager::stager
