#include "formats/features/remembered.hpp"

#include <algorithm>
#include <cstring>

#include "formats/posix/error.hpp"

namespace jitstager::features {
namespace {

/// Calls `match` with the two indices of each id that both ascending lists have.
template <class Match>
void for_each_shared(std::span<const uint64_t> one, std::span<const uint64_t> other,
                     const Match& match) {
  if (one.empty()) return;
  // A block's ids may be few of the table's, so long stretches of `other` are crossed by bisection.
  constexpr size_t stretch = 64;
  size_t j = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    if (j + stretch < other.size() && other[j + stretch] < one[i])
      j = std::ranges::lower_bound(other.subspan(j), one[i]) - other.begin();
    while (j < other.size() && other[j] < one[i]) ++j;
    if (j < other.size() && other[j] == one[i]) match(i, j);
  }
}

}  // namespace

void to_json(Json& encoded, const IdValues& value) {
  encoded = Json::array({value.ids, std::string(reinterpret_cast<const char*>(value.values.data()),
                                                value.values.size() * sizeof(double))});
}

void from_json(const Json& encoded, IdValues& value) {
  value.ids = encoded.at(0);
  const auto& bytes = encoded.at(1).get_ref<const std::string&>();
  if (bytes.size() != value.ids.values.size() * sizeof(double))
    throw Error("remembered values are damaged");
  value.values.resize(value.ids.values.size());
  std::ranges::copy(bytes, reinterpret_cast<char*>(value.values.data()));
}

JITSTAGER_DEFINE_JSON(RememberedUpdate, present, changed, absences)

RememberedUpdate RememberedUpdate::join(const std::vector<RememberedUpdate>& blocks) {
  if (blocks.size() == 1) return blocks[0];
  RememberedUpdate joined;
  std::map<std::string, std::vector<std::pair<uint64_t, double>>> pairs;
  for (const RememberedUpdate& block : blocks) {
    std::ranges::copy(block.present.values, std::back_inserter(joined.present.values));
    for (const auto& [key, changed] : block.changed) {
      auto& own = pairs[key];
      for (size_t i = 0; i < changed.values.size(); ++i)
        own.emplace_back(changed.ids.values[i], changed.values[i]);
    }
  }
  std::ranges::sort(joined.present.values);
  for (auto& [key, own] : pairs) {
    sort_by_id(own);
    IdValues& changed = joined.changed[key];
    for (const auto& [id, value] : own) changed.add(id, value);
  }
  return joined;
}

uint64_t RememberedUpdate::payload_bytes() const {
  uint64_t bytes = present.encode().size();
  for (const auto& [key, own] : changed)
    bytes += own.ids.encode().size() + sizeof(double) * own.values.size();
  return bytes;
}

std::vector<double> RememberedTable::look_up(const std::string& key,
                                             std::span<const uint64_t> ids) const {
  std::vector<double> values(ids.size(), std::bit_cast<double>(no_value_bits));
  if (const auto column = columns_.find(key); column != columns_.end())
    for_each_shared(ids, ids_, [&](size_t i, size_t row) { values[i] = column->second[row]; });
  return values;
}

RememberedTable RememberedTable::updated(const RememberedUpdate& update,
                                         uint8_t most_absent) const {
  const std::vector<uint64_t>& present = update.present.values;
  RememberedTable next;
  if (update.absences) {
    next.ids_ = present;
    next.absences_ = *update.absences;
    next.absences_.resize(present.size());
  } else {
    next.ids_.reserve(present.size());
    for (size_t old = 0, now = 0; old < ids_.size() || now < present.size();) {
      if (now < present.size() && (old == ids_.size() || present[now] <= ids_[old])) {
        if (old < ids_.size() && ids_[old] == present[now]) ++old;
        next.ids_.push_back(present[now++]);
        next.absences_ += '\0';
      } else if (const auto absent = static_cast<uint8_t>(absences_[old++]); absent < most_absent) {
        next.ids_.push_back(ids_[old - 1]);
        next.absences_ += static_cast<char>(absent + 1);
      }
    }
  }
  for (const auto& [key, changed] : update.changed) {
    std::vector<double>& column = next.columns_[key] = look_up(key, next.ids_);
    for_each_shared(changed.ids.values, next.ids_,
                    [&](size_t i, size_t row) { column[row] = changed.values[i]; });
  }
  return next;
}

RememberedUpdate RememberedTable::snapshot() const {
  RememberedUpdate whole{{ids_}, {}, absences_};
  for (const auto& [key, column] : columns_) whole.changed[key] = {{ids_}, column};
  return whole;
}

RememberedUpdate RememberedTable::update_for(const RememberedTable& other, SortedIds ids) const {
  RememberedUpdate update{std::move(ids)};
  const std::vector<uint64_t>& wanted = update.present.values;
  for (const auto& [key, column] : columns_) {
    const std::vector<double> ours = look_up(key, wanted);
    const std::vector<double> theirs = other.look_up(key, wanted);
    IdValues& changed = update.changed[key];
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::bit_cast<uint64_t>(ours[i]) != std::bit_cast<uint64_t>(theirs[i]))
        changed.add(wanted[i], ours[i]);
    }
  }
  return update;
}

}  // namespace jitstager::features
