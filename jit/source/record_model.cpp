#include "jit/source/record_model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace jitstager::jit {
namespace {

bool is_reserved(const std::string& name) {
  static const std::set<std::string_view> words = {
      "alignas",       "alignof",  "asm",      "auto",          "bool",
      "break",         "case",     "char",     "const",         "constexpr",
      "continue",      "default",  "do",       "double",        "else",
      "enum",          "extern",   "false",    "float",         "for",
      "goto",          "if",       "inline",   "int",           "long",
      "nullptr",       "register", "restrict", "return",        "short",
      "signed",        "sizeof",   "static",   "static_assert", "struct",
      "switch",        "true",     "typedef",  "thread_local",  "typeof",
      "typeof_unqual", "union",    "unsigned", "void",          "volatile",
      "while",         "BATCH",    "FIELD",    "FILTER",        "INFINITY",
      "HUGE_VAL",      "NAN",      "NULL",     "PARAM"};
  return words.contains(name) || name.ends_with("_MAX") || name.ends_with("_MIN") ||
         name.ends_with("_EPSILON") || name.starts_with("M_");
}

/// Splits "c_stress[1]" into "c_stress" and 1.
std::optional<std::pair<std::string, uint32_t>> split_index(const std::string& name) {
  const size_t open = name.find('[');
  if (open == std::string::npos) return std::nullopt;
  uint32_t index = 0;
  std::from_chars(name.data() + open + 1, name.data() + name.size(), index);
  if (name.substr(open) != fmt::format("[{}]", index) || index > wire::max_columns) return {};
  return std::pair(to_identifier(name.substr(0, open)), index);
}

}  // namespace

std::string to_identifier(std::string_view name) {
  std::string identifier;
  for (const char c : name) {
    const bool fits = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (c != ']') identifier += fits ? c : '_';
  }
  // Names that begin with an underscore are the compiler's.
  if (identifier.empty() || identifier[0] == '_' || identifier[0] <= '9') identifier.insert(0, "n");
  return is_reserved(identifier) ? identifier + "_" : identifier;
}

std::string_view c_type(wire::Type type) {
  static constexpr std::array<std::string_view, 11> names = {
      "signed char", "unsigned char",      "short", "unsigned short", "int", "unsigned",
      "long long",   "unsigned long long", "float", "double",         "char"};
  return names.at(static_cast<size_t>(type));
}

RecordModel::RecordModel(const wire::Layout& layout, size_t given_values)
    : given_values_(given_values) {
  std::set<std::string> plain_names;
  for (const wire::Column& column : layout.columns) plain_names.insert(column.name);

  for (const wire::Column& column : layout.columns) {
    Value value{.column = column, .input = values_.size()};
    const auto indexed = split_index(column.name);
    const Member* family = indexed ? find_member(indexed->first) : nullptr;
    const bool joins_array =
        indexed && column.type != wire::Type::text && !plain_names.contains(indexed->first) &&
        (family == nullptr || (family->type == column.type && !family->indices.empty() &&
                               !std::ranges::binary_search(family->indices, indexed->second)));
    if (!joins_array) {
      value.member = to_identifier(column.name);
      // A column that is spelled as an identifier keeps that spelling.
      while (value.member != column.name && plain_names.contains(value.member)) value.member += '_';
      add_scalar(std::move(value));
      continue;
    }
    const auto& [name, index] = *indexed;
    if (member_index_.emplace(name, members_.size()).second)
      members_.push_back({name, column.type});
    std::vector<uint32_t>& indices = members_[member_index_[name]].indices;
    indices.insert(std::ranges::lower_bound(indices, index), index);
    value.member = name;
    value.access = fmt::format("{}[{}]", name, index);
    values_.push_back(std::move(value));
  }

  for (size_t c = 0; c < layout.columns.size(); ++c) {
    const wire::Column& column = layout.columns[c];
    const std::string alias = to_identifier(column.openpmd_name);
    if (!column.openpmd_name.empty() && find_member(alias) == nullptr) {
      add_scalar({.column = {alias, column.type}, .member = alias, .input = c});
    }
  }
  add_coordinates();
  add_relativistic_values();

  for (const std::string& attribute : layout.attributes) {
    std::string name = to_identifier(attribute);
    while (std::ranges::find(attributes_, name) != attributes_.end()) name += '_';
    attributes_.push_back(name);
  }
}

void RecordModel::add_scalar(Value value) {
  while (find_member(value.member) != nullptr) value.member += '_';
  value.access = value.member;
  member_index_[value.member] = members_.size();
  members_.push_back({value.member, value.column.type});
  values_.push_back(std::move(value));
}

void RecordModel::add_coordinates() {
  const std::array<std::string, 3> axes = {"x", "y", "z"};
  const auto offered = [this](const std::string& name) {
    const Value* value = find_value(name);
    return value != nullptr && value->input && value->column.type != wire::Type::text;
  };
  // A tilted cell mixes the axes. One that the input lacks, as in two dimensions, counts as zero.
  const auto triple = [&](const std::string& suffix) {
    std::array<std::string, 3> terms;
    for (size_t a = 0; a < 3; ++a) {
      const std::string missing = suffix == "u" ? fmt::format("__js_step.lo[{}]", a) : "0";
      terms[a] = offered(axes[a] + suffix) ? "r." + find_value(axes[a] + suffix)->access : missing;
    }
    return fmt::format("{}", fmt::join(terms, ", "));
  };
  static constexpr std::array<std::pair<const char*, const char*>, 3> sources = {
      {{"s", "from_scaled"}, {"u", "from_unwrapped"}, {"su", "from_scaled_unwrapped"}}};
  for (size_t a = 0; a < 3; ++a) {
    for (const auto& [suffix, function] : sources) {
      if (find_member(axes[a]) != nullptr || !offered(axes[a] + suffix)) continue;
      add_scalar({.column = {.name = axes[a], .implied = true},
                  .member = axes[a],
                  .formula = fmt::format("{}({}, {})", function, a, triple(suffix))});
    }
  }
}

void RecordModel::add_relativistic_values() {
  std::vector<std::string> in_si;
  for (const char* name : {"mass", "momentum_x", "momentum_y", "momentum_z"}) {
    const Value* value = find_value(name);
    if (value == nullptr || !value->input || !is_float(value->column.type)) return;
    const double unit = values_[*value->input].column.unit_si;
    in_si.push_back(fmt::format("r.{} * {:a}", value->access, unit == 0 ? 1 : unit));
  }
  const auto add = [this](wire::Column column, std::string formula) {
    const std::string name = column.name;
    if (find_member(name) != nullptr) return;
    add_scalar({.column = std::move(column),
                .member = name,
                .formula = std::move(formula),
                .is_extra = true});
  };
  for (size_t axis = 0; axis < 3; ++axis)
    add({fmt::format("u{}", "xyz"[axis])},
        fmt::format("gamma_beta({}, {})", in_si[0], in_si[axis + 1]));
  const std::string all = fmt::to_string(fmt::join(in_si, ", "));
  add({"gamma"}, fmt::format("lorentz_factor({})", all));
  add({.name = "energy_MeV", .unit_si = 1.602176634e-13, .dimension = {2, 1, -2}},
      fmt::format("kinetic_MeV({})", all));
}

const RecordModel::Member* RecordModel::find_member(std::string_view name) const {
  const auto found = member_index_.find(name);
  return found == member_index_.end() ? nullptr : &members_[found->second];
}

const RecordModel::Value* RecordModel::find_value(std::string_view column) const {
  const auto found = std::ranges::find_if(
      values_, [column](const Value& value) { return value.column.name == column; });
  return found == values_.end() ? nullptr : &*found;
}

std::vector<std::string> RecordModel::spellings() const {
  std::vector<std::string> spellings;
  spellings.reserve(values_.size());
  for (const Value& value : values_) spellings.push_back(value.access);
  return spellings;
}

std::string RecordModel::explain_unknown(const std::string& name) const {
  const std::string message = "unknown column '" + name + "'. ";
  if (name == "timestep" || name == "time") return message + "Did you mean 'step." + name + "'?";
  static const std::set<std::string> lammps_columns = {"type", "mol", "mass", "element", "q",  "xu",
                                                       "yu",   "zu",  "ix",   "iy",      "iz", "vx",
                                                       "vy",   "vz",  "fx",   "fy",      "fz"};
  const bool is_of_lammps = lammps_columns.contains(name) || name.starts_with("c_") ||
                            name.starts_with("f_") || name.starts_with("v_");
  return message + wire::suggest(name, spellings()) +
         (is_of_lammps ? ". To have it from LAMMPS, add it to --tap or to the dump's columns" : "");
}

std::vector<std::string> RecordModel::axes() const {
  std::vector<std::string> present{"x", "y", "z"};
  std::erase_if(present, [this](const std::string& axis) {
    const Member* member = find_member(axis);
    return member == nullptr || member->type == wire::Type::text || !member->indices.empty();
  });
  return present;
}

std::string RecordModel::position() const {
  std::array<std::string, 3> terms{"0", "0", "0"};
  for (const std::string& axis : axes()) terms.at(axis[0] - 'x') = "r." + axis;
  return fmt::format("{}", fmt::join(terms, ", "));
}

std::string RecordModel::declarations() const {
  std::string text = "typedef struct record {\n";
  for (const Member& member : members_) {
    std::string extent;
    if (member.type == wire::Type::text) extent = fmt::format("[{}]", sizeof(wire::Text) + 1);
    if (!member.indices.empty()) extent = fmt::format("[{}]", member.indices.back() + 1);
    text += fmt::format("  {} {}{};\n", c_type(member.type), member.name, extent);
  }
  if (given_values_ > 0) text += fmt::format("  double __js_given_values[{}];\n", given_values_);
  text +=
      "} record;\n"
      "typedef struct batch { long long count; } batch;\n"
      "struct step_info {\n"
      "  long long index, timestep;\n"
      "  double time, lo[3], hi[3], cell[3][3];\n"
      "  int periodic[3];\n"
      "  struct step_attributes {";
  for (const std::string& name : attributes_) text += fmt::format(" double {};", name);
  return text + " } attr;\n};\n";
}

}  // namespace jitstager::jit
