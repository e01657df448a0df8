#include "formats/grid/manifest.hpp"

namespace jitstager::grid {

// The writes are one run of 64-bit numbers, as there may be millions: for each, its array, order,
// offset, whether it is cooked, and its slab.
std::string Manifest::encode() const {
  std::vector<int64_t> numbers;
  for (const Write& write : writes) {
    numbers.insert(numbers.end(), {write.array, static_cast<int64_t>(write.order),
                                   static_cast<int64_t>(write.offset), write.is_cooked ? 1 : 0});
    append_to(numbers, write.slab);
  }
  const std::string packed(reinterpret_cast<const char*>(numbers.data()), numbers.size() * 8);
  return to_binary(
      {{"arrays", arrays}, {"writes", packed}, {"version", version}, {"faults", faults}});
}

Manifest Manifest::decode(std::string_view bytes) {
  const Json json = from_binary(bytes);
  Manifest manifest{json.at("arrays"), {}, json.at("version"), json.at("faults")};
  for (const Array& array : manifest.arrays) check_array(array);
  const auto& packed = json.at("writes").get_ref<const std::string&>();
  std::vector<int64_t> numbers(packed.size() / 8);
  std::copy_n(packed.data(), numbers.size() * 8, reinterpret_cast<char*>(numbers.data()));
  for (size_t at = 0; at < numbers.size(); at += 4 + 3 * manifest.writes.back().slab.size()) {
    const Array& array = manifest.arrays.at(numbers[at]);
    Slab slab = slab_at(numbers, at + 4, array.shape.size());
    check_slab(array, slab);
    manifest.writes.push_back({static_cast<uint32_t>(numbers[at]), std::move(slab),
                               numbers[at + 1] != 0 ? Order::fortran : Order::c,
                               static_cast<uint64_t>(numbers[at + 2]), numbers[at + 3] != 0});
  }
  return manifest;
}

}  // namespace jitstager::grid
