#include "stager/pipeline/step_sink.hpp"

#include <fcntl.h>

namespace jitstager::stager {
namespace {

class FileWriter : public StepSink::Writer {
 public:
  FileWriter(const Path& path, Reservation reservation, files::Compression compression)
      : file_(path, O_WRONLY), reservation_(std::move(reservation)), compression_(compression) {}

  std::vector<files::Piece> write_rows(uint64_t first_row,
                                       const std::vector<wire::Table>& tables) override {
    if (compression_ != files::Compression::none && !tables.empty())
      return files::compress_rows(concatenate(tables), first_row, reservation_.rows, compression_);
    files::fill_step_file(file_, reservation_.offsets, first_row, tables);
    return {};
  }

  void write_cells(size_t array, uint64_t offset, std::string_view bytes) override {
    file_.write_at(reservation_.offsets.arrays.at(array) + offset, bytes);
  }

  void sync() override { file_.sync(); }

 private:
  posix::File file_;
  Reservation reservation_;
  files::Compression compression_;
};

class StepFiles : public StepSink {
 public:
  StepFiles(wire::RunDirectory run, files::Compression compression)
      : run_(std::move(run)), compression_(compression) {}

  Reservation reserve(const files::StepHeader& header, bool is_final) override {
    Reservation reservation{header.summary.stream, header.summary.step, header.summary.records_out};
    reservation.is_final = is_final && compression_ == files::Compression::none;
    reservation.offsets = create_step_file(unfinished(reservation), header, reservation.is_final);
    return reservation;
  }

  std::unique_ptr<Writer> open(const Reservation& reservation) override {
    return std::make_unique<FileWriter>(unfinished(reservation), reservation, compression_);
  }

  files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                            const std::vector<files::Piece>& pieces) override {
    const Path path = unfinished(reservation);
    const files::Offsets& offsets = reservation.offsets;
    if (!reservation.is_final) finish_step_file(path, header, offsets, pieces);
    files::StepSummary summary = header.summary;
    summary.bytes_stored = std::filesystem::file_size(path);
    files::Seal::Extents values;
    for (size_t c = 0; c < offsets.columns.size(); ++c)
      values.emplace_back(offsets.columns[c], reservation.rows * width(header.schema[c].type));
    for (size_t a = 0; a < offsets.arrays.size(); ++a)
      values.emplace_back(offsets.arrays[a], summary.arrays[a].bytes());
    summary.seal = files::Seal::of(path, std::move(values));
    posix::rename_durably(path, run_.step_file(summary.stream, summary.step));
    return summary;
  }

  void abandon(const Reservation& reservation) override {
    std::filesystem::remove(unfinished(reservation));
  }

 private:
  Path unfinished(const Reservation& reservation) const {
    return run_.unfinished_step_file(reservation.stream, reservation.step);
  }

  wire::RunDirectory run_;
  files::Compression compression_;
};

}  // namespace

JITSTAGER_DEFINE_JSON(Reservation, stream, step, rows, offsets, is_final)

std::unique_ptr<StepSink> make_step_files(wire::RunDirectory run, files::Compression compression) {
  return std::make_unique<StepFiles>(std::move(run), compression);
}

}  // namespace jitstager::stager
