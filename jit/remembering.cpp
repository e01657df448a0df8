#include "jit/remembering.hpp"

#include <fmt/format.h>

#include <numeric>

namespace jitstager::jit {

std::vector<uint64_t> integers_of(const wire::Table& table, size_t column) {
  std::vector<uint64_t> integers(table.rows);
  visit_type(table.schema[column].type, [&]<class Value>(Value) {
    if constexpr (std::is_integral_v<Value>) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
      for (uint64_t row = 0; row < table.rows; ++row) integers[row] = table.at<Value>(column, row);
    }
  });
  return integers;
}

Remembering::Remembering(const wire::Table& raw)
    : ids_(integers_of(raw, find_column(raw.schema, "id").value())) {
  if (std::ranges::is_sorted(ids_)) return;
  std::vector<std::pair<uint64_t, uint64_t>> pairs(ids_.size());
  for (uint64_t row = 0; row < pairs.size(); ++row) pairs[row] = {ids_[row], row};
  features::sort_by_id(pairs);
  rows_.resize(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) std::tie(ids_[i], rows_[i]) = pairs[i];
}

std::vector<double> Remembering::in_order(const wire::Table& sides, uint32_t subject) const {
  std::vector<double> values(ids_.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = sides.values<double>(subject)[row_of(i)];
  return values;
}

const Remembering::Value& Remembering::remember(GivenValue::Kind kind, const std::string& key,
                                                std::vector<double> present) {
  const std::string whole_key = fmt::format("{} {}", GivenValue{kind}.word(), key);
  for (double& value : present) value = std::isnan(value) ? NAN : value;
  return values_[whole_key] = {kind, table_->look_up(whole_key, ids_), std::move(present)};
}

std::vector<std::vector<double>> Remembering::unwrap(const Unwrapping& unwrapping,
                                                     const wire::Box& box,
                                                     const wire::Table& sides) {
  const size_t axes = unwrapping.positions.size();
  std::vector<std::vector<double>> positions;
  positions.reserve(unwrapping.positions.size());
  for (const uint32_t subject : unwrapping.positions) positions.push_back(in_order(sides, subject));
  if (unwrapping.is_given || box.shape == wire::Box::Shape::none) return positions;
  for (size_t edge = 0; edge < unwrapping.images.size(); ++edge) {
    const std::vector<double> images = in_order(sides, unwrapping.images[edge]);
    for (size_t axis = 0; axis < axes; ++axis) {
      for (size_t i = 0; i < images.size(); ++i)
        positions[axis][i] += images[i] * box.cell[edge][axis];
    }
  }
  if (!unwrapping.images.empty()) return positions;

  // Each record is taken to have made the shortest move that leads to an image of its position.
  std::vector<const Value*> wrapped;
  std::vector<std::vector<double>> before;
  const auto key = [](size_t axis) { return fmt::format("unwrapped {}", axis); };
  for (size_t axis = 0; axis < axes; ++axis) {
    wrapped.push_back(
        &remember(GivenValue::Kind::previous, fmt::format("wrapped {}", axis), positions[axis]));
    before.push_back(remember(GivenValue::Kind::previous, key(axis), {}).earlier);
  }
  const auto inverse = box.inverse_cell();
  for (size_t i = 0; i < ids_.size(); ++i) {
    if (features::is_no_value(before[0][i])) continue;
    wire::Vector3 move{};
    for (size_t axis = 0; axis < axes; ++axis)
      move[axis] = positions[axis][i] - wrapped[axis]->earlier[i];
    for (size_t axis = 0; axis < axes; ++axis) positions[axis][i] = before[axis][i] + move[axis];
    for (size_t edge = 0; edge < axes; ++edge) {
      if (!box.periodic(edge)) continue;
      const double images = std::round(move[0] * inverse[0][edge] + move[1] * inverse[1][edge] +
                                       move[2] * inverse[2][edge]);
      for (size_t axis = 0; axis < axes; ++axis)
        positions[axis][i] -= images * box.cell[edge][axis];
    }
  }
  for (size_t axis = 0; axis < axes; ++axis)
    remember(GivenValue::Kind::previous, key(axis), positions[axis]);
  return positions;
}

void Remembering::recall(const FeatureUses& needs, const Setup& setup, const wire::Box& box,
                         const features::RememberedTable& table, const wire::Table& sides,
                         std::vector<std::vector<double>>& given) {
  using enum GivenValue::Kind;
  table_ = &table;
  for (size_t g = 0; g < needs.given.size(); ++g) {
    const GivenValue& word = needs.given[g];
    if (!word.remembers()) continue;
    std::vector<double>& column = given[g];
    if (word.kind == is_new) {
      const Value& seen = remember(is_new, "", std::vector<double>(ids_.size()));
      for (size_t i = 0; i < ids_.size(); ++i)
        column[row_of(i)] = features::is_no_value(seen.earlier[i]) ? 1 : 0;
    } else if (word.kind == displacement) {
      size_t axis = 0;
      for (std::vector<double>& position : unwrap(needs.unwrapping, box, sides)) {
        const Value& start = remember(displacement, std::to_string(axis++), std::move(position));
        for (size_t i = 0; i < ids_.size(); ++i) {
          const double distance = start.present[i] - start.or_present(i);
          column[row_of(i)] += distance * distance;
        }
      }
      for (double& value : column) value = std::sqrt(value);
    } else {
      const Value& value = remember(word.kind, setup.required.subject_keys[word.subject],
                                    in_order(sides, word.subject));
      for (size_t i = 0; i < ids_.size(); ++i) column[row_of(i)] = value.or_present(i);
    }
  }
}

features::RememberedUpdate Remembering::update(std::span<const uint64_t> kept_rows) const {
  features::RememberedUpdate update{{ids_}};
  std::vector<bool> is_kept(ids_.size());
  for (const uint64_t row : kept_rows) is_kept[row] = true;
  for (const auto& [key, value] : values_) {
    features::IdValues& changed = update.changed[key];
    for (size_t i = 0; i < ids_.size(); ++i) {
      const bool is_due = features::is_no_value(value.earlier[i]) ||
                          value.kind == GivenValue::Kind::previous ||
                          (value.kind == GivenValue::Kind::when_kept && is_kept[row_of(i)]);
      if (is_due &&
          std::bit_cast<uint64_t>(value.present[i]) != std::bit_cast<uint64_t>(value.earlier[i]))
        changed.add(ids_[i], value.present[i]);
    }
  }
  return update;
}

}  // namespace jitstager::jit
