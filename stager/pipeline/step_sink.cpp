#include "stager/pipeline/step_sink.hpp"

#include "formats/files/hdf5/step_writer.hpp"

namespace jitstager::stager {
namespace {

class StepFiles : public StepSink {
 public:
  StepFiles(wire::RunDirectory run, files::Compression compression)
      : run_(std::move(run)), compression_(compression) {}

  Reservation reserve(const files::StepHeader& header) override {
    Reservation reservation{header.summary.stream, header.summary.step, header.summary.records_out};
    if (!is_compressed()) reservation.offsets = files::create_step_file(unfinished(header), header);
    return reservation;
  }

  std::vector<files::Piece> write(const Reservation& reservation, uint64_t first_row,
                                  const std::vector<wire::Table>& tables) override {
    if (is_compressed()) {
      if (tables.empty()) return {};
      return files::compress_rows(concatenate(tables), first_row, reservation.rows, compression_);
    }
    // Stager 0 always comes here, so its sync also covers what reserve() wrote.
    files::fill_step_file(run_.unfinished_step_file(reservation.stream, reservation.step),
                          reservation.offsets, first_row, tables);
    return {};
  }

  files::StepSummary commit(const files::StepHeader& header, const Reservation& reservation,
                            const std::vector<files::Piece>& pieces) override {
    if (is_compressed()) files::write_compressed_step_file(unfinished(header), header, pieces);
    files::StepSummary summary = header.summary;
    summary.bytes_stored = std::filesystem::file_size(unfinished(header));
    files::Seal::Extents columns;
    for (size_t c = 0; c < reservation.offsets.size() && reservation.rows > 0; ++c) {
      columns.emplace_back(reservation.offsets[c], reservation.rows * width(header.schema[c].type));
    }
    summary.seal = files::Seal::of(unfinished(header), std::move(columns));
    posix::rename_durably(unfinished(header),
                          run_.step_file(header.summary.stream, header.summary.step));
    return summary;
  }

 private:
  bool is_compressed() const { return compression_ != files::Compression::none; }
  Path unfinished(const files::StepHeader& header) const {
    return run_.unfinished_step_file(header.summary.stream, header.summary.step);
  }

  wire::RunDirectory run_;
  files::Compression compression_;
};

}  // namespace

std::unique_ptr<StepSink> make_step_files(wire::RunDirectory run, files::Compression compression) {
  return std::make_unique<StepFiles>(std::move(run), compression);
}

}  // namespace jitstager::stager
