#include "formats/grid/array_file.hpp"

#include <fcntl.h>
#include <xxhash.h>

#include "formats/posix/error.hpp"

namespace jitstager::grid {
namespace {

constexpr std::array<char, 8> magic = {'J', 'S', 'A', 'R', 'R', 'A', 'Y', '\n'};
constexpr int64_t window_bytes = 4 << 20;

/// The last bytes of the file. The trailer's JSON comes just before them.
struct End {
  uint64_t size = 0;
  uint64_t checksum = 0;
  std::array<char, 8> mark{};
};

}  // namespace

JITSTAGER_DEFINE_JSON(ArrayPlaces, offsets, compression, chunks)

std::string make_trailer(const std::vector<Array>& arrays, const ArrayPlaces& places) {
  Json trailer = places;
  trailer["arrays"] = arrays;
  std::string json = to_text(trailer);
  const End end{json.size(), XXH3_64bits(json.data(), json.size()), magic};
  return json.append(reinterpret_cast<const char*>(&end), sizeof end);
}

ArrayFile::ArrayFile(const Path& path) : file_(path, O_RDONLY) {
  End end;
  const uint64_t before_end = std::max(file_.size(), sizeof end) - sizeof end;
  file_.read_at(before_end, reinterpret_cast<char*>(&end), sizeof end);
  if (end.mark != magic) return;
  std::string json(std::min(end.size, before_end), '\0');
  file_.read_at(before_end - json.size(), json.data(), json.size());
  if (end.checksum != XXH3_64bits(json.data(), json.size()))
    throw Error(path.string() + " is damaged: its list of arrays does not match its checksum");
  const Json trailer = Json::parse(json);
  trailer.at("arrays").get_to(arrays_);
  trailer.get_to(places_);
}

void ArrayFile::read(const Array& array, const Cells& into) const {
  if (places_.compression != Compression::none) return read_chunks(array, into);
  // Reads, unlike a mapping, turn a failing disk into an error and not a signal in the simulation.
  const auto size = static_cast<int64_t>(width(array.type));
  const auto [lowest, highest] = span_in(array, into.slab);
  const int64_t end = highest + 1;
  std::string window;
  for (int64_t first = lowest; first < end; first += window_bytes / size) {
    for (const Slab& slab :
         slabs_between(array.shape, first, std::min(end, first + window_bytes / size))) {
      const std::optional<Slab> common = intersect(slab, into.slab);
      if (!common) continue;
      const auto [start, last] = span_in(array, *common);
      const int64_t before = start - span_in(array, slab).first;
      window.resize(std::max<size_t>(window.size(), volume(slab) * size));
      file_.read_at(places_.offsets.at(&array - arrays_.data()) + start * size,
                    window.data() + before * size, (last + 1 - start) * size);
      copy_common(Cells::packed(slab, window.data(), size), into);
    }
  }
}

void ArrayFile::read_chunks(const Array& array, const Cells& into) const {
  const Tiling chunks = Tiling::of_chunks(array);
  const size_t size = width(array.type);
  const auto [lowest, highest] = span_in(array, into.slab);
  for (int64_t chunk = chunks.index_of(lowest); chunk <= chunks.index_of(highest); ++chunk) {
    const Slab slab = slab_of_tile(array, chunks, chunk);
    if (!intersect(slab, into.slab)) continue;
    const auto [offset, bytes] = places_.chunks.at(&array - arrays_.data()).at(chunk);
    std::string packed(bytes, '\0');
    file_.read_at(offset, packed.data(), bytes);
    std::string cells = decompress_chunk(packed, chunks.length * size, size, places_.compression);
    copy_common(Cells::packed(slab, cells.data(), size), into);
  }
}

}  // namespace jitstager::grid
