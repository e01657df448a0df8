#include "jit/source/prelude.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "formats/wire/data/operator.hpp"
#include "jit/source/maths.hpp"
#include "jit/source/words.hpp"

namespace jitstager::jit {
namespace {

constexpr std::string_view fixed_part =
#include <prelude.c.in.inc>
    ;

constexpr std::string_view feature_part =
#include <prelude_features.c.in.inc>
    ;

constexpr std::string_view measure_part =
#include <prelude_measures.c.in.inc>
    ;

constexpr std::string_view selecting_part =
#include <prelude_selecting.c.in.inc>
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

Vocabulary vocabulary_of(std::string_view word) {
  static const std::set<std::string_view> features = {
      "has_column", "near", "kept_before", "HISTOGRAM", "PAIR", "SCHEDULE", "STEER", "WEIGHT"};
  static const std::set<std::string_view> measures = {"alert", "global_cov", "stop", "PROFILE",
                                                      "SERIES"};
  static const std::set<std::string_view> selecting = {
      "displacement", "initial", "is_new", "listed", "previous", "top", "when_kept", "TRIGGER"};
  if (selecting.contains(word)) return Vocabulary::selecting;
  if (measures.contains(word)) return Vocabulary::measures;
  return word.starts_with("global_") || features.contains(word) ? Vocabulary::features
                                                                : Vocabulary::basic;
}

std::vector<Vocabulary> vocabularies_for(std::string_view c) {
  std::set<Vocabulary> found{Vocabulary::basic};
  for (const Word& word : find_words(c)) {
    // `top` and `previous` are common names of variables, which then cost nothing.
    const Vocabulary vocabulary = vocabulary_of(word.text);
    if (!word.is_member() &&
        (vocabulary != Vocabulary::selecting || word.next == '(' || word.text == "TRIGGER"))
      found.insert(vocabulary);
  }
  return {found.rbegin(), found.rend()};
}

std::string write_prelude(const RecordModel& model, Vocabulary vocabulary) {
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
  if (vocabulary == Vocabulary::basic) return text;
  text += fmt::format("#define __JS_TOO_MANY_SITES {}\n#define __JS_POSITION(r) {}\n",
                      static_cast<int>(wire::FaultKind::too_many_sites), model.position());
  for (const RecordModel::Member& member : model.members())
    text += fmt::format("#define __JS_HAS_{} 1\n", member.name);
  text += feature_part;
  if (vocabulary >= Vocabulary::measures) text += measure_part;
  if (vocabulary >= Vocabulary::selecting) text += selecting_part;
  return text;
}

}  // namespace jitstager::jit
