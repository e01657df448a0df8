#include "formats/features/id_set.hpp"

#include <roaring/roaring64map.hh>

#include "formats/posix/error.hpp"

// CRoaring has had a namespace only since 0.3.
namespace roaring {}

namespace jitstager::features {

using namespace roaring;  // NOLINT(google-build-using-namespace)

struct IdSet::Bitmap {
  Roaring64Map bits;
};

IdSet IdSet::from(Bitmap bitmap) {
  IdSet set;
  if (bitmap.bits.isEmpty()) return set;
  bitmap.bits.runOptimize();
  bitmap.bits.shrinkToFit();
  set.bitmap_ = std::make_shared<Bitmap>(std::move(bitmap));
  return set;
}

IdSet::IdSet(std::span<const uint64_t> ids) : IdSet(from({{ids.size(), ids.data()}})) {}

IdSet::IdSet(std::span<const uint32_t> ids) {
  if (!ids.empty()) *this = from({Roaring64Map(Roaring(ids.size(), ids.data()))});
}

IdSet IdSet::union_of(std::span<const IdSet> sets) {
  std::vector<const IdSet*> filled;
  for (const IdSet& set : sets) {
    if (!set.empty()) filled.push_back(&set);
  }
  if (filled.size() == 1) return *filled[0];
  Bitmap all;
  for (const IdSet* set : filled) all.bits |= set->bitmap_->bits;
  return from(std::move(all));
}

IdSet IdSet::without(const IdSet& other) const {
  return empty() || other.empty() ? *this : from({bitmap_->bits - other.bitmap_->bits});
}

bool IdSet::contains(uint64_t id) const { return !empty() && bitmap_->bits.contains(id); }

std::vector<uint64_t> IdSet::members() const {
  std::vector<uint64_t> ids(empty() ? 0 : bitmap_->bits.cardinality());
  if (!empty()) bitmap_->bits.toUint64Array(ids.data());
  return ids;
}

uint64_t IdSet::encoded_size() const { return empty() ? 0 : bitmap_->bits.getSizeInBytes(); }

std::string IdSet::encode() const {
  std::string bytes(encoded_size(), '\0');
  if (!empty()) bitmap_->bits.write(bytes.data());
  return bytes;
}

IdSet IdSet::decode(std::string_view bytes) {
  if (bytes.empty()) return {};
  // Old releases of readSafe take the leading count as an aligned word, and leave it out of the
  // limit, so that they may read 8 bytes beyond it.
  const std::string padded = std::string(bytes) + std::string(8, '\0');
  try {
    if (bytes.size() < 8) throw Error("it is too short");
    Bitmap bitmap{Roaring64Map::readSafe(padded.data(), bytes.size())};
    if (bitmap.bits.getSizeInBytes() > bytes.size()) throw Error("it is too short");
    return from(std::move(bitmap));
  } catch (const std::exception& error) {
    throw Error(std::string("a bitmap is damaged: ") + error.what());
  }
}

void to_json(Json& encoded, const IdSet& value) { encoded = value.encode(); }
void from_json(const Json& encoded, IdSet& value) {
  value = IdSet::decode(encoded.get<std::string>());
}

}  // namespace jitstager::features
