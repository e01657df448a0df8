// LAMMPS's binary dumps, in which every value is a double. Since 2020 each frame starts with a
// magic string, and from revision 2 on it also has units, time and the names of the columns.
#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

class BinaryDump : public StepSource {
 public:
  explicit BinaryDump(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

  std::optional<InputStep> next() override {
    bytes_->consume(at_);
    frame_offset_ += std::exchange(at_, 0);
    timestep_.reset();
    if (!bytes_->extend_to(1)) return std::nullopt;
    try {
      InputStep step;
      read_header(step);
      find_chunks(step);
      step.load = [this, schema = step.schema, rows = step.rows] { return convert(schema, rows); };
      return step;
    } catch (const CutShort&) {
      at_ = bytes_->size();
      bytes_->options().warn(
          fmt::format("{}: {} is incomplete and is left out", bytes_->name(),
                      timestep_ ? fmt::format("timestep {}", *timestep_) : "the last frame"));
      return std::nullopt;
    }
  }

 private:
  struct CutShort {};

  struct Chunk {
    size_t offset;
    uint64_t rows;
  };

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(
        fmt::format("{}, binary frame at byte {}: {}", bytes_->name(), frame_offset_, cause));
  }

  void require(bool condition, const char* what) const {
    if (!condition) fail(fmt::format("{} is impossible, so this is no sound LAMMPS dump", what));
  }

  size_t skip(size_t size) {
    if (!bytes_->extend_to(at_ + size)) throw CutShort{};
    return std::exchange(at_, at_ + size);
  }

  template <class Value>
  Value take() {
    Value value;
    const size_t offset = skip(sizeof value);
    std::memcpy(&value, bytes_->data() + offset, sizeof value);
    return value;
  }

  std::string take_text(int64_t size) {
    require(size >= 0 && size <= 1 << 20, "the length of a text");
    const size_t offset = skip(size);
    return std::string(bytes_->view().substr(offset, size));
  }

  void read_header(InputStep& step) {
    int32_t revision = 0;
    auto timestep = take<int64_t>();
    if (timestep < 0) {
      require(timestep > -64 && take_text(-timestep).starts_with("DUMP"), "the magic string");
      if (take<int32_t>() != 1) fail("it was written on a machine of the other byte order");
      revision = take<int32_t>();
      timestep = take<int64_t>();
    }
    timestep_ = step.info.timestep = timestep;
    const auto count = take<int64_t>();
    require(count >= 0, "the count of atoms");
    step.rows = count;
    step.info.box = read_box();
    const auto values = take<int32_t>();
    require(values > 0 && std::cmp_less_equal(values, wire::max_columns), "the count of columns");

    std::vector<std::string> names;
    if (revision >= 2) {
      if (std::string units = take_text(take<int32_t>()); !units.empty()) units_ = std::move(units);
      if (take<char>() != 0) step.info.time = take<double>();
      const std::string listed = take_text(take<int32_t>());
      for (const std::string_view name : split_words(listed)) names.emplace_back(name);
    }
    step.info.units = units_;
    try {
      step.schema = dump_schema(names, values, bytes_->options());
    } catch (const Error& error) {
      fail(error.what());
    }
    if (std::cmp_not_equal(step.schema.size(), values)) {
      fail(fmt::format("{} columns are named, but a row has {}", step.schema.size(), values));
    }
    // Where a text dump has an element's name, a binary one has the atom's type.
    for (wire::Column& column : step.schema) {
      if (column.type == wire::Type::text) column.type = wire::Type::i32;
    }
  }

  wire::Box read_box() {
    const auto shape = take<int32_t>();
    require(shape >= 0 && shape <= 2, "the shape of the box");
    std::string boundary;
    for (const int32_t flag : take<std::array<int32_t, 6>>()) {
      require(flag >= 0 && flag <= 3, "a boundary flag");
      if (boundary.size() % 3 == 2) boundary += ' ';
      boundary += "pfsm"[flag];
    }
    if (shape == 2) {
      const auto cell = take<std::array<wire::Vector3, 3>>();
      return wire::Box::general(take<wire::Vector3>(), cell, boundary);
    }
    const auto b = take<std::array<double, 6>>();
    return box_from_bounds({b[0], b[2], b[4]}, {b[1], b[3], b[5]},
                           shape == 1 ? std::optional(take<wire::Vector3>()) : std::nullopt,
                           boundary);
  }

  void find_chunks(const InputStep& step) {
    chunks_.clear();
    uint64_t rows = 0;
    const auto count = take<int32_t>();
    for (int32_t chunk = 0; chunk < count; ++chunk) {
      const auto values = take<int32_t>();
      require(values >= 0 && values % step.schema.size() == 0, "the size of a chunk");
      rows += values / step.schema.size();
      require(rows <= step.rows, "the size of a chunk");
      chunks_.push_back({skip(values * sizeof(double)), values / step.schema.size()});
    }
    if (rows != step.rows)
      fail(fmt::format("it has {} rows, but its header says {}", rows, step.rows));
  }

  template <class Value>
  void convert_column(const wire::Table& table, size_t column) const {
    char* into = table.columns[column];
    for (const Chunk& chunk : chunks_) {
      for (uint64_t row = 0; row < chunk.rows; ++row, into += sizeof(Value)) {
        double real = 0;
        std::memcpy(&real, bytes_->data() + chunk.offset + 8 * (row * table.schema.size() + column),
                    8);
        if constexpr (std::is_integral_v<Value>) {
          if (real != std::trunc(real) || !(std::abs(real) < 0x1p63) ||
              !std::in_range<Value>(static_cast<int64_t>(real))) {
            fail(fmt::format("{} is not an integer in range, as column {} must be", real,
                             table.schema[column].name));
          }
        }
        const auto value = static_cast<Value>(real);
        std::memcpy(into, &value, sizeof value);
      }
    }
  }

  std::optional<wire::Table> convert(const wire::Schema& schema, uint64_t rows) const {
    wire::Table table = wire::Table::allocate(schema, rows);
    for (size_t c = 0; c < schema.size(); ++c) {
      visit_type(schema[c].type, [&]<class Value>(Value) {
        if constexpr (std::is_arithmetic_v<Value>) convert_column<Value>(table, c);
      });
    }
    return table;
  }

  std::unique_ptr<ByteStream> bytes_;
  uint64_t frame_offset_ = 0;
  size_t at_ = 0;
  std::optional<int64_t> timestep_;
  std::string units_;
  std::vector<Chunk> chunks_;
};

}  // namespace

std::unique_ptr<StepSource> open_binary_dump(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<BinaryDump>(std::move(bytes));
}

}  // namespace jitstager::files
