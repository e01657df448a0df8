#include "jit/source/prelude.hpp"

#include <fmt/format.h>

#include "formats/wire/operator.hpp"
#include "jit/source/maths.hpp"

namespace jitstager::jit {
namespace {

constexpr std::string_view fixed_part =
#include <prelude.c.in.inc>
    ;

/// FNV-1a. Like the mixing function, it must never change.
uint64_t hash_name(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : name) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

/// A sum over the columns, so that their order in the input does not matter.
std::string write_record_hash(const RecordModel& model) {
  std::string text = "__JS uint64_t __js_hash_record(const record *r) {\n  uint64_t hash = 0;\n";
  for (size_t v = 0; v < model.values().size() && model.values()[v].input == v; ++v) {
    const RecordModel::Value& value = model.values()[v];
    text += fmt::format("  hash += __js_mix_bytes({}UL, &r->{}, {});\n",
                        hash_name(value.column.name), value.access, width(value.column.type));
  }
  return text + "  return hash;\n}\n";
}

std::string write_index_check(const RecordModel::Member& member) {
  std::string exists = "0";
  for (size_t first = 0, last = 0; first < member.indices.size(); first = ++last) {
    while (last + 1 < member.indices.size() &&
           member.indices[last + 1] == member.indices[last] + 1) {
      ++last;
    }
    exists += fmt::format(" | (i >= {} & i <= {})", member.indices[first], member.indices[last]);
  }
  return fmt::format(
      "__JS long long {}(long long i) {{\n  if (!({})) __js_raise(__JS_BOUNDS);\n  return i;\n}}\n",
      index_check_name(member.name), exists);
}

}  // namespace

std::string index_check_name(const std::string& member) { return "__js_index_" + member; }

std::string write_prelude(const RecordModel& model) {
  std::string text = "#pragma GCC system_header\n" + model.declarations();
  text += fmt::format("#define __JS_BOUNDS {}\n#define __JS_NO_RETURN {}\n",
                      static_cast<int>(wire::FaultKind::bounds),
                      static_cast<int>(wire::FaultKind::no_return));
  for (const MathsFunction& function : maths_functions()) {
    text += fmt::format("double {}({});\n", function.name, function.parameters);
  }
  text += fixed_part;
  text += write_record_hash(model);
  for (const RecordModel::Member& member : model.members()) {
    if (!member.indices.empty()) text += write_index_check(member);
  }
  return text;
}

}  // namespace jitstager::jit
