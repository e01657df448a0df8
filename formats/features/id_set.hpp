// A compressed set of 64-bit integers: the ids of kept_before, or the rows of a bitmap index.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/wire/data/json.hpp"

namespace jitstager::features {

/// Immutable, so copies are cheap and any thread may read one.
class IdSet {
 public:
  IdSet() = default;
  explicit IdSet(std::span<const uint64_t> ids);
  /// This is several times as fast.
  explicit IdSet(std::span<const uint32_t> ids);

  static IdSet union_of(std::span<const IdSet> sets);
  IdSet without(const IdSet& other) const;

  bool empty() const { return bitmap_ == nullptr; }
  bool contains(uint64_t id) const;
  /// The set's members, in ascending order.
  std::vector<uint64_t> members() const;

  /// Roaring's portable 64-bit format; no bytes for the empty set. Decoding throws Error.
  std::string encode() const;
  static IdSet decode(std::string_view bytes);
  uint64_t encoded_size() const;

 private:
  struct Bitmap;
  static IdSet from(Bitmap bitmap);

  std::shared_ptr<const Bitmap> bitmap_;
};

JITSTAGER_DECLARE_JSON(IdSet);

}  // namespace jitstager::features
