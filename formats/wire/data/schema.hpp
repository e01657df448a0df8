// Columns, their types, and how they lie in memory.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace jitstager::wire {

/// The numbers are stored in frames and are those of smarttap.h.
enum class Type : uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, text };

constexpr size_t max_columns = 4096;
constexpr size_t max_name_size = 255;

/// A text value, padded with zeros. It needs no terminator when it fills the array.
struct Text {
  std::array<char, 32> bytes{};
  std::string_view view() const;
};

/// Calls `visitor` with a zero of the C++ type that holds values of `type`.
template <class Visitor>
decltype(auto) visit_type(Type type, Visitor&& visitor) {
  switch (type) {
    case Type::i8: return visitor(int8_t{});
    case Type::u8: return visitor(uint8_t{});
    case Type::i16: return visitor(int16_t{});
    case Type::u16: return visitor(uint16_t{});
    case Type::i32: return visitor(int32_t{});
    case Type::u32: return visitor(uint32_t{});
    case Type::i64: return visitor(int64_t{});
    case Type::u64: return visitor(uint64_t{});
    case Type::f32: return visitor(float{});
    case Type::f64: return visitor(double{});
    case Type::text: break;
  }
  return visitor(Text{});
}

inline size_t width(Type type) {
  return visit_type(type, [](auto zero) { return sizeof zero; });
}
inline bool is_float(Type type) { return type == Type::f32 || type == Type::f64; }
std::string_view type_name(Type type);
std::optional<Type> parse_type(std::string_view name);

struct Column {
  std::string name;
  Type type = Type::f64;
  std::string openpmd_name;           ///< Such as "momentum/x"; empty to derive it from the name.
  double unit_si = 0;                 ///< 0 when the producer gave no unit.
  std::array<double, 7> dimension{};  ///< openPMD's powers of L, M, T, I, theta, N and J.
  bool implied = false;  ///< A coordinate worked out from other columns; exported only on request.

  bool operator==(const Column&) const = default;
};

using Schema = std::vector<Column>;

std::optional<size_t> find_column(const Schema& schema, std::string_view name);
size_t record_width(const Schema& schema);
/// "id:i64, x:f64", for messages.
std::string describe(const Schema& schema);
/// A sentence that lists `known` and suggests the one nearest to `unknown`, if any is near.
std::string suggest(std::string_view unknown, const std::vector<std::string>& known);
std::vector<std::string> column_names(const Schema& schema);

/// Throw UsageError unless the name can be used. A stream's name becomes part of file names.
void check_column_name(std::string_view name);
void check_stream_name(std::string_view name);

/// The stream that holds the meshes of openPMD input.
constexpr const char* fields_stream = "fields";
/// The stream that is meant if the user names none: the only one, "atoms", or the only one beside
/// `fields_stream`.
std::optional<std::string> default_stream(std::vector<std::string> streams);

/// The type that LAMMPS gives the per-atom attribute `name`; nothing for a name it does not have.
std::optional<Type> lammps_type(std::string_view name);

/// Where a column's values are: the first at `offset` bytes from the base of array number
/// `array`, and then every `stride` bytes. The columns of an array of structs share an array.
struct Access {
  uint32_t array = 0;
  int64_t offset = 0;
  int64_t stride = 0;
  double scale = 1;  ///< What each value of an f64 column is multiplied by as it is read.

  bool operator==(const Access&) const = default;
};

/// All that a kernel needs to know of its input ahead of time.
struct Layout {
  Schema columns;
  std::vector<Access> access;           ///< One per column.
  std::vector<std::string> attributes;  ///< The names of the step's numeric attributes.

  bool operator==(const Layout&) const = default;
};

/// The layout in which each column is a packed array of its own.
Layout packed_layout(Schema columns, std::vector<std::string> attributes = {});

}  // namespace jitstager::wire
