// Works out previous(), initial(), when_kept(), is_new() and displacement() for one block, and what
// the block changes in the remembered values.
#pragma once

#include "formats/features/remembered.hpp"
#include "jit/setup.hpp"

namespace jitstager::jit {

/// A column of integers as 64 bits each. A negative one wraps round.
std::vector<uint64_t> integers_of(const wire::Table& table, size_t column);

class Remembering {
 public:
  /// `raw` has the column `id`.
  explicit Remembering(const wire::Table& raw);

  /// Sets the column of each of the operator's words that remembers. `sides` holds the block's
  /// present values.
  void recall(const FeatureUses& needs, const Setup& setup, const wire::Box& box,
              const features::RememberedTable& table, const wire::Table& sides,
              std::vector<std::vector<double>>& given);
  /// The block's ids. After recall(), it also has the changed values.
  features::RememberedUpdate update(std::span<const uint64_t> kept_rows) const;

 private:
  /// One remembered value of the block's records. Both lists are in the order of the ids.
  struct Value {
    GivenValue::Kind kind;
    std::vector<double> earlier;
    std::vector<double> present;

    double or_present(size_t i) const {
      return features::is_no_value(earlier[i]) ? present[i] : earlier[i];
    }
  };

  uint64_t row_of(size_t i) const { return rows_.empty() ? i : rows_[i]; }
  std::vector<double> in_order(const wire::Table& sides, uint32_t subject) const;
  const Value& remember(GivenValue::Kind kind, const std::string& key, std::vector<double> present);
  std::vector<std::vector<double>> unwrap(const Unwrapping& unwrapping, const wire::Box& box,
                                          const wire::Table& sides);

  std::vector<uint64_t> ids_;   ///< In ascending order.
  std::vector<uint64_t> rows_;  ///< The row of each; empty if the block was in that order.
  const features::RememberedTable* table_ = nullptr;
  std::map<std::string, Value> values_;
};

}  // namespace jitstager::jit
