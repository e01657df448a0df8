#include "stager/store/compressed_chunks.hpp"

namespace jitstager::files {
JITSTAGER_DEFINE_JSON(ChunkRoom, dataset, index, size)
}  // namespace jitstager::files

namespace jitstager::stager {

std::vector<files::Chunk> compress_rows(Communicator& communicator, const OutputStep& output_step) {
  const files::StepHeader& header = output_step.header;
  const uint64_t total = header.summary.records_out;
  if (total == 0 || header.schema.empty()) return {};
  const uint64_t length = files::rows_per_chunk(total);
  std::vector<uint64_t> firsts = output_step.first_rows;
  for (uint64_t& first : firsts) first = std::min(posix::round_up(first, length), total);
  const std::vector<wire::Table>& tables = output_step.data.tables;
  const wire::Table rows =
      communicator.redistribute(tables.size() == 1 ? tables[0] : copy_of(header.schema, tables),
                                output_step.first_rows, firsts);

  std::vector<files::Chunk> chunks;
  for (uint32_t c = 0; c < rows.schema.size(); ++c) {
    const size_t size = width(rows.schema[c].type);
    for (uint64_t done = 0; done < rows.rows; done += length) {
      chunks.push_back(files::Chunk::of(c, (firsts[communicator.rank()] + done) / length,
                                        rows.bytes(c).substr(done * size, length * size), length,
                                        size, header.storage.compression));
    }
  }
  return chunks;
}

files::Seal::Extents write_chunks(Communicator& communicator, const posix::File& file,
                                  const files::StepHeader& header,
                                  const std::vector<files::Chunk>& chunks,
                                  std::vector<files::Fragment>* ends) {
  std::vector<files::ChunkRoom> wanted;
  wanted.reserve(chunks.size());
  for (const files::Chunk& chunk : chunks)
    wanted.push_back({chunk.dataset, chunk.index, chunk.bytes.size()});
  const std::vector<std::vector<files::ChunkRoom>> rooms = communicator.gather(std::move(wanted));
  std::vector<std::vector<uint64_t>> all_offsets;
  if (communicator.leads()) all_offsets = files::place_chunks(file.name(), header, rooms);
  files::Seal::Extents extents;
  for (size_t stager = 0; stager < rooms.size(); ++stager) {
    for (size_t c = 0; c < rooms[stager].size(); ++c) {
      const uint64_t offset = all_offsets[stager][c];
      if (extents.empty() || extents.back().first + extents.back().second != offset)
        extents.emplace_back(offset, 0);
      extents.back().second += rooms[stager][c].size;
    }
  }

  const std::vector<uint64_t> offsets = communicator.scatter(std::move(all_offsets));
  // HDF5 puts chunks one after the other, except where its index needs room.
  for (size_t first = 0, next = 0; first < chunks.size(); first = next) {
    std::vector<std::string_view> adjacent;
    for (uint64_t end = offsets[first]; next < chunks.size() && offsets[next] == end; ++next)
      end += adjacent.emplace_back(chunks[next].bytes).size();
    files::write_range(file, offsets[first], adjacent, ends);
  }
  return extents;
}

}  // namespace jitstager::stager
