#include "formats/features/sorted_ids.hpp"

#include "formats/posix/error.hpp"

namespace jitstager::features {
namespace {

/// Far more than a stager can hold, so that damaged bytes cannot ask for all memory.
constexpr uint64_t most_sorted_ids = uint64_t{1} << 32;

void put_varint(std::string& bytes, unsigned __int128 value) {
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  bytes += static_cast<char>(value);
}

unsigned __int128 take_varint(std::string_view& bytes) {
  unsigned __int128 value = 0;
  for (int shift = 0; shift < 70 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= static_cast<unsigned __int128>(byte & 127) << shift;
    if (byte < 128) return value;
  }
  throw Error("a list of ids is damaged");
}

}  // namespace

std::string SortedIds::encode() const {
  std::string bytes;
  for (size_t first = 0, end = 0; first < values.size(); first = end) {
    const uint64_t difference = values[first] - (first > 0 ? values[first - 1] : 0);
    for (end = first + 1; end < values.size() && values[end] - values[end - 1] == difference;)
      ++end;
    const bool repeats = end - first > 1;
    put_varint(bytes, static_cast<unsigned __int128>(difference) * 2 + (repeats ? 1 : 0));
    if (repeats) put_varint(bytes, end - first);
  }
  return bytes;
}

SortedIds SortedIds::decode(std::string_view bytes) {
  SortedIds ids;
  for (uint64_t id = 0; !bytes.empty();) {
    const unsigned __int128 code = take_varint(bytes);
    const unsigned __int128 count = code % 2 != 0 ? take_varint(bytes) : 1;
    if (count + ids.values.size() > most_sorted_ids) throw Error("a list of ids is too long");
    for (uint64_t n = 0; n < count; ++n)
      ids.values.push_back(id += static_cast<uint64_t>(code / 2));
  }
  return ids;
}

void to_json(Json& encoded, const SortedIds& value) { encoded = value.encode(); }
void from_json(const Json& encoded, SortedIds& value) {
  value = SortedIds::decode(encoded.get_ref<const std::string&>());
}

}  // namespace jitstager::features
