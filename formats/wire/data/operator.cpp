#include "formats/wire/data/operator.hpp"

#include <algorithm>
#include <functional>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::wire {

Operator Operator::for_array(const std::string& name, bool is_scalar) const {
  const auto found = std::ranges::find(arrays, name, &Operator::array);
  Operator own = found == arrays.end() ? Operator{.array = name} : *found;
  const auto shared = std::ranges::find(arrays, all_arrays, &Operator::array);
  if (is_scalar || shared == arrays.end()) return own;
  if (own.region.empty()) own.region = shared->region;
  if (own.transforms.empty()) own.transforms = shared->transforms;
  return own;
}

uint32_t Operator::steps_of(const std::string& option) const {
  return to_number<uint32_t>(selected(option)).value_or(0);
}

bool Operator::may_have_trigger() const { return has_window() || mentions(source, "TRIGGER"); }

bool Operator::may_need_own_step() const {
  return may_have_trigger() || selection.contains("whole") ||
         std::ranges::any_of(std::array{"top", "previous", "initial", "when_kept", "is_new",
                                        "displacement", "global_cov", "PROFILE"},
                             [this](const char* word) { return mentions(source, word); });
}

const Operator& Version::for_rank(uint32_t rank) const {
  const auto found = std::find_if(ranks.rbegin(), ranks.rend(), [rank](const RankOperator& own) {
    return own.first <= rank && rank <= own.last;
  });
  return found == ranks.rend() ? op : found->op;
}

const Version& version_at(const History& history, uint64_t step) {
  const Version* best = nullptr;
  for (const Version& version : history) {
    if (version.awaited_timestep) continue;
    if (version.first_step <= step && (best == nullptr || version.first_step >= best->first_step)) {
      best = &version;
    }
  }
  if (best == nullptr) throw Error("no operator is on record for step " + std::to_string(step));
  return *best;
}

bool begin_awaited(History& history, uint64_t step, int64_t timestep) {
  const auto is_due = [=](const Version& version) {
    return version.awaited_timestep && *version.awaited_timestep <= timestep &&
           version.first_step <= step;
  };
  if (std::ranges::none_of(history, is_due)) return false;
  // A launch that meets taps of an earlier one puts their version back from some step on. The
  // version that begins now must replace it there too.
  std::vector<uint64_t> put_back_at;
  const History live = versions_from(history, step);
  const auto current = std::ranges::find_if(live, [step](const Version& version) {
    return !version.awaited_timestep && version.first_step <= step;
  });
  for (const Version& later : live) {
    if (current != live.end() && later.number == current->number && later.first_step > step)
      put_back_at.push_back(later.first_step);
  }
  // Of the versions with one first step, the last in the list holds.
  const auto due = std::ranges::stable_partition(history, std::not_fn(is_due));
  std::ranges::stable_sort(due, {}, &Version::awaited_timestep);
  for (Version& version : due) {
    version.first_step = step;
    version.awaited_timestep.reset();
  }
  for (const uint64_t first_step : put_back_at) {
    history.push_back(history.back());
    history.back().first_step = first_step;
  }
  return true;
}

void add_version(History& history, const Version& version) {
  std::erase_if(history, [&version](const Version& earlier) {
    return earlier.number == version.number && earlier.awaited_timestep;
  });
  history.push_back(version);
}

std::string describe_start(const Version& version) {
  return version.awaited_timestep ? "from timestep " + std::to_string(*version.awaited_timestep)
                                  : "from step " + std::to_string(version.first_step);
}

uint32_t next_number(const History& history) {
  return std::ranges::max(history, {}, &Version::number).number + 1;
}

History versions_from(const History& history, uint64_t step) {
  std::map<uint64_t, const Version*> by_first_step;
  History live;
  for (const Version& version : history) {
    if (version.awaited_timestep) {
      live.push_back(version);
    } else {
      by_first_step[version.first_step] = &version;
    }
  }
  auto first = by_first_step.upper_bound(step);
  if (first != by_first_step.begin()) --first;
  for (; first != by_first_step.end(); ++first) live.push_back(*first->second);
  std::ranges::sort(live, {}, &Version::number);
  return live;
}

std::string_view describe(FaultKind kind) {
  switch (kind) {
    case FaultKind::bounds: return "index out of bounds";
    case FaultKind::division: return "integer division by zero";
    case FaultKind::runaway: return "too many loop iterations";
    case FaultKind::unreachable: return "a failed assert, or code marked unreachable";
    case FaultKind::no_return: return "function ended without a return";
    case FaultKind::time_limit: return "the block took too long, and was given up";
    case FaultKind::too_many_sites: return "the function of near() holds for too many records";
    case FaultKind::none: break;
  }
  return "no fault";
}

void Faults::append(const Faults& later) {
  if (count == 0) {
    line = later.line;
    kind = later.kind;
  }
  count += later.count;
}

}  // namespace jitstager::wire
