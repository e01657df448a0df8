#include "stager/compactor/flush.hpp"

#include "formats/files/checksum.hpp"
#include "formats/grid/chunks.hpp"
#include "formats/grid/overlay.hpp"

namespace jitstager::stager {

JITSTAGER_DEFINE_JSON(Flushed, checksums, tags, counts)

namespace {

struct Tile {
  size_t array = 0;
  int64_t index = 0;
  int64_t first = 0;  ///< The index of its first cell, in C order.
  int64_t end = 0;
  std::vector<const grid::Cells*> near;  ///< Our writes that may have cells in it.
};

/// The number of the slab's cells that are contiguous in the file, in each of its runs.
int64_t run_length(const grid::Array& array, const grid::Slab& slab) {
  int64_t length = 1;
  for (size_t d = slab.size(); d-- > 0;) {
    if (slab[d].stride != 1) break;
    length *= slab[d].count;
    if (slab[d].count != array.shape[d]) break;
  }
  return length;
}

class Flusher {
 public:
  Flusher(Communicator& communicator, const std::vector<grid::Array>& arrays,
          const FlushOptions& options, const CellWriter& write)
      : communicator_(communicator),
        arrays_(arrays),
        options_(options),
        write_(write),
        cells_(arrays.size()) {
    result_.checksums.resize(arrays.size());
  }

  Flushed run(const grid::ArrayWrites& queued) {
    for (size_t a = 0; a < arrays_.size(); ++a) {
      const auto found = queued.arrays.find(arrays_[a].name);
      if (found != queued.arrays.end()) morph(found->second.cells, cells_[a]);
      cut_into_tiles(a);
    }
    for (size_t round = 0; round < batches_.size(); round += communicator_.size()) {
      std::vector<std::string> messages(communicator_.size());
      for (uint32_t to = 0; to < communicator_.size() && round + to < batches_.size(); ++to) {
        if (to != communicator_.rank()) messages[to] = pack(batches_[round + to]);
      }
      messages = communicator_.exchange(std::move(messages));
      if (round + communicator_.rank() < batches_.size())
        store(batches_[round + communicator_.rank()], messages);
    }
    return std::move(result_);
  }

 private:
  void morph(const std::vector<grid::Cells>& writes, std::vector<grid::Cells>& kept) {
    uint64_t bytes = 0;
    for (const grid::Cells& cells : writes) bytes += cells.bytes();
    result_.counts["slabs"] += writes.size();
    result_.counts["bytes"] += bytes;
    if (!options_.morphs) {
      kept = writes;
      return;
    }
    for (grid::Visible& part : grid::overlay(slabs_of(writes)))
      bytes -= kept.emplace_back(writes[part.write].narrowed(std::move(part.slab))).bytes();
    result_.counts["bytes_overwritten"] += bytes;
  }

  /// Small tiles go in batches, so that many small arrays need few rounds.
  void cut_into_tiles(size_t a) {
    const grid::Array& array = arrays_[a];
    const auto length = static_cast<int64_t>(options_.tile_bytes / width(array.type));
    const grid::Tiling tiling = options_.writes_chunks ? grid::Tiling::of_chunks(array)
                                                       : grid::Tiling::of_length(array, length);
    std::vector<Tile> tiles;
    tiles.reserve(tiling.count());
    for (int64_t tile = 0; tile < tiling.count(); ++tile)
      tiles.push_back({a, tile, tiling.first_of(tile), tiling.end_of(tile)});
    for (const grid::Cells& cells : cells_[a]) {
      const auto [first, last] = span_in(array, cells.slab);
      for (int64_t tile = tiling.index_of(first); tile <= tiling.index_of(last); ++tile)
        tiles[tile].near.push_back(&cells);
      result_.counts["runs"] += volume(cells.slab) / run_length(array, cells.slab);
    }
    for (Tile& tile : tiles) {
      const uint64_t bytes = (tile.end - tile.first) * width(array.type);
      if (batches_.empty() || batch_bytes_ + bytes > options_.tile_bytes) {
        batches_.emplace_back();
        batch_bytes_ = 0;
      }
      batch_bytes_ += bytes;
      batches_.back().push_back(std::move(tile));
    }
  }

  std::vector<grid::Slab> slabs_of_tile(const Tile& tile) const {
    return grid::slabs_between(arrays_[tile.array].shape, tile.first, tile.end);
  }

  /// This stager's cells of a tile, in the order in which they were written.
  std::vector<grid::Cells> ours_in(const Tile& tile) const {
    std::vector<grid::Cells> parts;
    const std::vector<grid::Slab> slabs = slabs_of_tile(tile);
    for (const grid::Cells* cells : tile.near) {
      for (const grid::Slab& slab : slabs) {
        if (auto common = intersect(cells->slab, slab))
          parts.push_back(cells->narrowed(std::move(*common)));
      }
    }
    return parts;
  }

  std::string pack(const std::vector<Tile>& batch) const {
    std::string message;
    for (const Tile& tile : batch) grid::pack_cells(ours_in(tile), message);
    return message;
  }

  void store(const std::vector<Tile>& batch, std::vector<std::string>& messages) {
    std::vector<char*> next(messages.size());
    for (size_t from = 0; from < messages.size(); ++from) next[from] = messages[from].data();
    for (const Tile& tile : batch) {
      std::vector<grid::Cells> parts;
      for (uint32_t from = 0; from < communicator_.size(); ++from) {
        if (from == communicator_.rank()) {
          std::ranges::move(ours_in(tile), std::back_inserter(parts));
        } else {
          unpack_cells(arrays_[tile.array], next[from], parts);
        }
      }
      store(tile, parts);
    }
  }

  void store(const Tile& tile, const std::vector<grid::Cells>& parts) {
    const grid::Array& array = arrays_[tile.array];
    const size_t size = width(array.type);
    buffer_.resize(std::max<size_t>(buffer_.size(), (tile.end - tile.first) * size));
    const wire::Table assembled{
        {{array.name, array.type}}, static_cast<uint64_t>(tile.end - tile.first), {buffer_.data()}};
    // Every part lies in the tile, so the tile's buffer can be addressed with the whole array's
    // strides.
    const grid::Cells whole = grid::Cells::packed(array.whole(), nullptr, size);
    const auto in_buffer = [&](const grid::Slab& slab) {
      grid::Cells cells{slab, buffer_.data() + (span_in(array, slab).first - tile.first) * size,
                        size, whole.steps};
      for (size_t d = 0; d < slab.size(); ++d) cells.steps[d] *= slab[d].stride;
      return cells;
    };
    fill(grid::Cells::packed({{0, tile.end - tile.first}}, buffer_.data(), size), array.fill);
    for (const grid::Cells& part : parts) copy_common(part, in_buffer(part.slab));

    result_.checksums[tile.array] +=
        files::Checksum::of(assembled, 0).share(array.cells() - tile.end);
    if (options_.tagged.contains(array.name)) {
      const auto index = static_cast<uint32_t>(tile.index);
      result_.tags[array.name].push_back(features::Tag::of(assembled, array.name, index));
    }
    if (options_.buffers) return write_run(tile, buffer_.data(), assembled.size_in_bytes());
    const std::vector<grid::Slab> written = slabs_of(parts);
    for (const grid::Slab& slab : slabs_of_tile(tile)) {
      for (const grid::Slab& unwritten : steal(slab, written).rest)
        write_runs(tile, in_buffer(unwritten));
    }
    for (const grid::Slab& slab : written) write_runs(tile, in_buffer(slab));
  }

  void write_runs(const Tile& tile, const grid::Cells& cells) {
    const int64_t length = run_length(arrays_[tile.array], cells.slab);
    const size_t last = cells.slab.size() - 1;
    int64_t passed = 0;
    for_each_line(cells.slab, grid::Order::c, [&](const grid::Index& place) {
      for (int64_t i = 0; i < cells.slab[last].count && passed % length == 0; i += length)
        write_run(tile, cells.first + distance_to(cells, place) + i * cells.steps[last],
                  length * cells.width);
      passed += cells.slab[last].count;
    });
  }

  void write_run(const Tile& tile, const char* start, size_t bytes) {
    write_(tile.array, tile.first * width(arrays_[tile.array].type) + (start - buffer_.data()),
           {start, bytes});
    ++writes_;
  }

  Communicator& communicator_;
  const std::vector<grid::Array>& arrays_;
  const FlushOptions& options_;
  const CellWriter& write_;
  std::vector<std::vector<grid::Cells>> cells_;  ///< By array.
  std::vector<std::vector<Tile>> batches_;
  uint64_t batch_bytes_ = 0;
  std::string buffer_;
  Flushed result_;
  uint64_t& writes_ = result_.counts["writes"];
};

}  // namespace

Flushed flush_arrays(Communicator& communicator, const std::vector<grid::Array>& arrays,
                     const grid::ArrayWrites& queued, const FlushOptions& options,
                     const CellWriter& write) {
  Flushed all{std::vector<uint64_t>(arrays.size())};
  for (Flushed& theirs :
       communicator.gather(Flusher(communicator, arrays, options, write).run(queued))) {
    std::ranges::transform(all.checksums, theirs.checksums, all.checksums.begin(), std::plus());
    for (auto& [name, tags] : theirs.tags)
      std::ranges::move(tags, std::back_inserter(all.tags[name]));
    for (const auto& [name, count] : theirs.counts) all.counts[name] += count;
  }
  for (auto& [name, tags] : all.tags) std::ranges::sort(tags, {}, &features::Tag::rank);
  return all;
}

}  // namespace jitstager::stager
