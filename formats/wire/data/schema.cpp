#include "formats/wire/data/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "formats/posix/error.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::wire {
namespace {

constexpr std::array<std::string_view, 11> type_names = {"i8",  "u8",  "i16", "u16", "i32", "u32",
                                                         "i64", "u64", "f32", "f64", "text"};

/// Two letters that have changed places count as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(a[i - 1]) == std::tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j - 1] + (same(i, j) ? 0 : 1), last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::string_view Text::view() const { return {bytes.data(), strnlen(bytes.data(), bytes.size())}; }

std::string_view type_name(Type type) { return type_names.at(static_cast<size_t>(type)); }

std::optional<Type> parse_type(std::string_view name) {
  const auto* found = std::ranges::find(type_names, name);
  if (found == type_names.end()) return std::nullopt;
  return static_cast<Type>(found - type_names.begin());
}

std::optional<size_t> find_column(const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema, name, &Column::name);
  if (found == schema.end()) return std::nullopt;
  return found - schema.begin();
}

size_t record_width(const Schema& schema) {
  size_t total = 0;
  for (const Column& column : schema) total += width(column.type);
  return total;
}

std::string describe(const Schema& schema) {
  std::string text;
  for (const Column& column : schema) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ", ", column.name, type_name(column.type));
  }
  return text;
}

std::vector<std::string> column_names(const Schema& schema) {
  std::vector<std::string> names;
  names.reserve(schema.size());
  for (const Column& column : schema) names.push_back(column.name);
  return names;
}

std::string suggest(std::string_view unknown, const std::vector<std::string>& known) {
  if (known.empty()) return "There are none.";
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, unknown.size() / 2) + 1;
  for (const std::string& name : known) {
    const size_t distance = edit_distance(unknown, name);
    if (distance < least && distance < std::max(name.size(), unknown.size())) {
      least = distance;
      nearest = &name;
    }
  }
  return fmt::format("{}Available: {}",
                     nearest != nullptr ? fmt::format("Did you mean '{}'? ", *nearest) : "",
                     fmt::join(known, ", "));
}

void check_column_name(std::string_view name) {
  // Names are stored in JSON, which would replace what is not UTF-8.
  if (std::ranges::any_of(name, [](unsigned char c) { return c > 0x7f; }) &&
      Json::parse(to_text(name)) != name) {
    throw UsageError("the name " + to_text(name) + " is not UTF-8");
  }
  const auto is_blank = [](unsigned char c) { return c <= ' ' || c == 0x7f; };
  if (name.empty() || name.size() > max_name_size || std::ranges::any_of(name, is_blank)) {
    throw UsageError(fmt::format("'{:.60}' cannot be a name: it needs 1 to {} bytes and no spaces",
                                 name, max_name_size));
  }
}

void check_stream_name(std::string_view name) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-';
  };
  if (name.empty() || name.size() > 128 || !std::ranges::all_of(name, is_allowed)) {
    throw UsageError(fmt::format(
        "'{:.140}' cannot name a stream: use 1 to 128 letters, digits, '_' and '-'", name));
  }
}

std::optional<std::string> default_stream(std::vector<std::string> streams) {
  if (std::ranges::count(streams, "atoms") > 0) return "atoms";
  if (streams.size() > 1) std::erase(streams, fields_stream);
  return streams.size() == 1 ? std::optional(streams[0]) : std::nullopt;
}

std::optional<Type> lammps_type(std::string_view name) {
  if (is_among(name, {"id", "mol", "index"})) return Type::i64;
  if (is_among(name, {"type", "proc", "procp1", "ix", "iy", "iz"}) || name.starts_with("i_") ||
      name.starts_with("i2_")) {
    return Type::i32;
  }
  if (is_among(name, {"element", "typelabel"})) return Type::text;
  if (is_among(name, {"mass",   "x",       "y",       "z",       "xs",       "ys",     "zs",
                      "xu",     "yu",      "zu",      "xsu",     "ysu",      "zsu",    "vx",
                      "vy",     "vz",      "fx",      "fy",      "fz",       "q",      "mux",
                      "muy",    "muz",     "mu",      "radius",  "diameter", "omegax", "omegay",
                      "omegaz", "angmomx", "angmomy", "angmomz", "tqx",      "tqy",    "tqz"}) ||
      is_among(name.substr(0, name.find('_') + 1), {"c_", "f_", "v_", "d_", "d2_"})) {
    return Type::f64;
  }
  return std::nullopt;
}

Layout packed_layout(Schema columns, std::vector<std::string> attributes) {
  Layout layout{std::move(columns), {}, std::move(attributes)};
  for (const Column& column : layout.columns) {
    layout.access.push_back(
        {static_cast<uint32_t>(layout.access.size()), 0, static_cast<int64_t>(width(column.type))});
  }
  return layout;
}

}  // namespace jitstager::wire
