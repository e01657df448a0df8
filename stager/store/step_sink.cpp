#include "stager/store/step_sink.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "formats/files/checksum.hpp"
#include "formats/files/packed_step.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "stager/store/compressed_chunks.hpp"

namespace jitstager::stager {
namespace {

using files::Compression;

uint64_t rows_of(const OutputStep& output_step, uint32_t stager) {
  return output_step.first_rows[stager + 1] - output_step.first_rows[stager];
}

class StepFiles : public StepSink {
 public:
  explicit StepFiles(const Launch& launch) : launch_(launch), run_(launch.out) {}

  Reservation reserve(OutputStep& output_step, bool is_final) override {
    const files::StepHeader& header = output_step.header;
    Reservation reservation{header.summary.stream, header.summary.step};
    reservation.is_final = is_final && header.storage.compression == Compression::none;
    reservation.offsets = create_step_file(unfinished(reservation), header, reservation.is_final);
    return reservation;
  }

  WriteResult write(Communicator& communicator, const Reservation& reservation,
                    const OutputStep& output_step, std::vector<files::Chunk> chunks,
                    bool syncs_anyway) override {
    const files::StepHeader& header = output_step.header;
    const uint32_t stager = communicator.rank();
    const bool takes_rows = launch_.layout != Launch::Layout::per_stager;
    const bool has_rows = takes_rows && !output_step.data.tables.empty();
    const bool compresses = header.storage.compression != Compression::none;
    if (!has_rows && !compresses && !syncs_anyway && stager != 0) return {};
    const posix::File file = open_unfinished(launch_, reservation);
    WriteResult result;
    std::vector<files::Fragment>* ends = ends_for(launch_, stager, result);
    if (compresses) {
      if (takes_rows)
        std::ranges::move(compress_rows(communicator, output_step), std::back_inserter(chunks));
      result.chunks = write_chunks(communicator, file, header, chunks, ends);
    } else if (has_rows) {
      fill_step_file(file, reservation.offsets, output_step.first_rows[stager],
                     output_step.data.tables, ends);
    }
    // Stager 0's sync, here or as it finishes the file, also covers what it wrote to reserve it.
    if (reservation.is_final || stager != 0) file.sync();
    return result;
  }

  files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                            const WriteResult& all) override {
    const Path path = unfinished(reservation);
    const files::Offsets& offsets = reservation.offsets;
    if (!all.ends.empty()) write_ends(posix::File(path, O_WRONLY), all.ends);
    if (!reservation.is_final) finish_step_file(path, header, offsets);
    files::StepSummary summary = header.summary;
    summary.bytes_stored = std::filesystem::file_size(path) + all.bytes_apart;
    files::Seal::Extents values = all.chunks;
    for (size_t c = 0; c < offsets.columns.size(); ++c)
      values.emplace_back(offsets.columns[c], summary.records_out * width(header.schema[c].type));
    for (size_t a = 0; a < offsets.arrays.size(); ++a)
      values.emplace_back(offsets.arrays[a], summary.arrays[a].bytes());
    summary.seal = files::Seal::of(path, std::move(values));
    posix::rename_durably(path, run_.step_file(summary.stream, summary.step));
    return summary;
  }

  void abandon(const Reservation& reservation, uint32_t stager) override {
    std::error_code ignored;
    if (stager == 0) std::filesystem::remove(unfinished(reservation), ignored);
  }

 protected:
  const Launch& launch() const { return launch_; }
  const wire::RunDirectory& run() const { return run_; }

 private:
  Path unfinished(const Reservation& reservation) const {
    return run_.unfinished_step_file(reservation.stream, reservation.step);
  }

  const Launch& launch_;
  wire::RunDirectory run_;
};

/// A part is itself a step file, of one stager's rows. It counts only once the step's own file is
/// there.
class Parts : public StepFiles {
 public:
  using StepFiles::StepFiles;

  Reservation reserve(OutputStep& output_step, bool is_final) override {
    files::StepSummary& summary = output_step.header.summary;
    summary.part_directory = launch().part_directory;
    for (uint32_t stager = 0; stager + 1 < output_step.first_rows.size(); ++stager) {
      if (rows_of(output_step, stager) > 0)
        summary.parts.push_back({stager, rows_of(output_step, stager)});
    }
    return StepFiles::reserve(output_step, is_final);
  }

  WriteResult write(Communicator& communicator, const Reservation& reservation,
                    const OutputStep& output_step, std::vector<files::Chunk> chunks,
                    bool syncs_anyway) override {
    const uint32_t stager = communicator.rank();
    WriteResult write_result =
        StepFiles::write(communicator, reservation, output_step, std::move(chunks), syncs_anyway);
    if (rows_of(output_step, stager) == 0) return write_result;
    files::StepHeader header = output_step.header;
    header.auxiliary.clear();
    header.summary.parts.clear();
    header.summary.arrays.clear();
    header.summary.records_out = rows_of(output_step, stager);
    header.checksums.clear();
    for (size_t c = 0; c < header.schema.size(); ++c) {
      files::Checksum checksum;
      for (const wire::Table& table : output_step.data.tables)
        checksum.append(files::Checksum::of(table, c));
      header.checksums.push_back(checksum.value);
    }
    const Path path = part_of(reservation, stager);
    make_directory_durably(path.parent_path());
    const bool is_final = header.storage.compression == Compression::none;
    const files::Offsets offsets = create_step_file(path, header, is_final);
    const posix::File file(path, O_WRONLY);
    if (is_final) {
      fill_step_file(file, offsets, 0, output_step.data.tables);
      file.sync();
    } else {
      Communicator alone;
      const OutputStep part{header, {0, header.summary.records_out}, output_step.data};
      write_chunks(alone, file, header, compress_rows(alone, part), nullptr);
      finish_step_file(path, header, offsets);
    }
    posix::File(path.parent_path(), O_RDONLY | O_DIRECTORY).sync();
    write_result.bytes_apart = file.size();
    return write_result;
  }

  void abandon(const Reservation& reservation, uint32_t stager) override {
    StepFiles::abandon(reservation, stager);
    ::unlink(part_of(reservation, stager).c_str());
  }

 private:
  static void make_directory_durably(const Path& directory) {
    if (std::filesystem::is_directory(directory)) return;
    make_directory_durably(directory.parent_path());
    std::filesystem::create_directory(directory);
    posix::File(directory.parent_path(), O_RDONLY | O_DIRECTORY).sync();
  }

  Path part_of(const Reservation& reservation, uint32_t stager) const {
    return run().root() / files::part_name({.stream = reservation.stream,
                                            .step = reservation.step,
                                            .part_directory = launch().part_directory},
                                           stager);
  }
};

class Pack : public StepFiles {
 public:
  Pack(const Launch& launch, std::function<uint64_t(uint64_t)> claim_room)
      : StepFiles(launch), claim_room_(std::move(claim_room)) {}

  Reservation reserve(OutputStep& output_step, bool is_final) override {
    if (!is_final) return StepFiles::reserve(output_step, is_final);
    const files::SpanPlan plan(output_step.header, output_step.first_rows);
    const uint64_t start = claim_room_(plan.size());
    plan.write_header(pack(), start, launch().writing);
    Reservation reservation{
        output_step.header.summary.stream, output_step.header.summary.step, {}, true, {start}};
    for (const uint64_t offset : plan.offsets()) reservation.extents.push_back(start + offset);
    return reservation;
  }

  WriteResult write(Communicator& communicator, const Reservation& reservation,
                    const OutputStep& output_step, std::vector<files::Chunk> chunks,
                    bool syncs_anyway) override {
    if (reservation.extents.empty())
      return StepFiles::write(communicator, reservation, output_step, std::move(chunks),
                              syncs_anyway);
    const uint32_t stager = communicator.rank();
    const bool has_rows = rows_of(output_step, stager) > 0;
    WriteResult result;
    if (has_rows) {
      write_packed_rows(pack(), reservation.extents[stager + 1], reservation.step,
                        output_step.first_rows[stager], output_step.data.tables, launch().writing,
                        ends_for(launch(), stager, result));
    }
    if (has_rows || stager == 0) pack().sync();
    return result;
  }

  files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                            const WriteResult& all) override {
    if (reservation.extents.empty()) return StepFiles::commit(header, reservation, all);
    if (!all.ends.empty()) write_ends(pack(), all.ends);
    files::StepSummary summary = header.summary;
    summary.pack_offset = reservation.extents.front();
    summary.bytes_stored = reservation.extents.back() - reservation.extents.front();
    return summary;
  }

 private:
  const posix::File& pack() {
    if (!pack_) pack_ = posix::File(pack_of(run()), O_RDWR);
    return pack_;
  }

  std::function<uint64_t(uint64_t)> claim_room_;
  posix::File pack_;
};

}  // namespace

JITSTAGER_DEFINE_JSON(Reservation, stream, step, offsets, is_final, extents)
JITSTAGER_DEFINE_JSON(WriteResult, chunks, bytes_apart, ends)

posix::File open_unfinished(const Launch& launch, const Reservation& reservation) {
  const Path path =
      wire::RunDirectory(launch.out).unfinished_step_file(reservation.stream, reservation.step);
  if (launch.spans_hosts) posix::exists_now(path);  // Stager 0 has only just made it.
  return {path, O_WRONLY};
}

std::unique_ptr<StepSink> make_step_files(const Launch& launch) {
  return std::make_unique<StepFiles>(launch);
}

std::unique_ptr<StepSink> make_parts(const Launch& launch) {
  return std::make_unique<Parts>(launch);
}

std::unique_ptr<StepSink> make_pack(const Launch& launch,
                                    std::function<uint64_t(uint64_t)> claim_room) {
  return std::make_unique<Pack>(launch, std::move(claim_room));
}

}  // namespace jitstager::stager
