#include "jit/source/snippet_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "jit/parameters.hpp"
#include "jit/source/prelude.hpp"
#include "jit/source/words.hpp"

namespace jitstager::jit {
namespace {

/// Whether an identifier of an expression could be a bare column or parameter.
bool is_bare(const Word& word) {
  if (word.is_member() || word.next == '(') return false;
  return word.next != '.' || (word.text != "r" && word.text != "step");
}

/// Whether the word is negated, or its side of a comparison has a product or a quotient. Those
/// would overflow or truncate if the word were a large integer.
bool needs_floating_point(std::string_view source, const Word& word) {
  constexpr std::string_view separators = "<>=&|?:,";
  const size_t first = source.find_last_of(separators, word.offset) + 1;
  const std::string_view side =
      source.substr(first, source.find_first_of(separators, word.offset) - first);
  const size_t start = side.find_first_not_of(" \t\r\n(");
  return side.find_first_of("*/") != std::string_view::npos ||
         (word.previous == '-' && side[start] == '-');
}

/// The offset of the bracket that closes the first one from `offset` on.
size_t end_of_arguments(std::string_view source, size_t offset) {
  for (int depth = 0; offset < source.size(); ++offset) {
    if (source[offset] == '(') ++depth;
    if (source[offset] == ')' && --depth == 0) break;
  }
  return offset;
}

}  // namespace

SnippetText::SnippetText(const wire::Operator& op, const RecordModel& model) : op_(op) {
  if (!op.is_expression) {
    c_ = op.source;
    return;
  }
  const std::vector<Word> words = find_words(op.source);
  const auto is_column = [&](std::string_view name) {
    const RecordModel::Value* value = model.find_value(name);
    const bool is_hidden =
        value != nullptr && value->is_extra && op.parameters.contains(std::string(name));
    return model.find_member(name) != nullptr && !is_hidden;
  };
  for (const auto& [name, value] : op.parameters) {
    bool is_used = false;
    std::string_view type = type_in_expression(value);
    for (const Word& word : words) {
      if (word.text != name || !is_bare(word)) continue;
      is_used = true;
      if (needs_floating_point(op.source, word)) type = "double";
    }
    if (is_used && !is_column(name)) insert(fmt::format("PARAM {} {}; ", type, name));
  }
  insert("FILTER bool expression(record r) { return ");
  size_t copied = 0;
  for (const Word& word : words) {
    if (!is_bare(word) || !is_column(word.text)) continue;
    c_.append(op.source, copied, word.offset - copied);
    copied = word.offset;
    insert("r.");
  }
  c_.append(op.source, copied);
  insert("\n; }\n");
}

void SnippetText::insert(std::string_view text) {
  insertions_.push_back({c_.size(), text.size()});
  c_ += text;
}

void SnippetText::append(const std::string& function, size_t origin) {
  const auto line = std::ranges::count(std::string_view(c_).substr(0, origin), '\n') + 1;
  origins_[c_.size() + 1] = origin;
  c_ += fmt::format("\n\n#line {}\n{}\n", line, function);
}

size_t SnippetText::offset_of(unsigned line, unsigned column) const {
  size_t start = 0;
  for (unsigned at = 1; at < line && start < c_.size(); ++at) {
    start = std::min(c_.find('\n', start), c_.size()) + 1;
  }
  return std::min(start + std::max(column, 1U) - 1, c_.size());
}

std::string SnippetText::render(std::optional<size_t> offset, std::string_view severity,
                                std::string_view message) const {
  if (!offset) return fmt::format("{}: {}: {}\n", op_.file, severity, message);
  const std::string_view source = op_.source;
  if (const auto later = origins_.upper_bound(*offset); later != origins_.begin())
    offset = std::prev(later)->second;
  size_t at = *offset;
  for (const Insertion& insertion : insertions_) {
    if (insertion.offset < *offset) at -= std::min(insertion.size, *offset - insertion.offset);
  }
  at = std::min(at, source.size());
  const size_t line_start = source.substr(0, at).rfind('\n') + 1;
  const size_t line_end = std::min(source.find('\n', at), source.size());
  const size_t shown_start = at - line_start > 100 ? at - 60 : line_start;
  std::string indent;
  for (const char c : source.substr(shown_start, at - shown_start)) {
    const bool continues_a_character = (c & 0xc0) == 0x80;
    if (!continues_a_character) indent += c == '\t' ? '\t' : ' ';
  }
  return fmt::format(
      "{}:{}:{}: {}: {}\n  {}\n  {}^\n", op_.file,
      std::ranges::count(source.substr(0, at), '\n') + 1, at - line_start + 1, severity, message,
      source.substr(shown_start, std::min<size_t>(line_end - shown_start, 160)), indent);
}

wire::Layout guess_layout(const wire::Operator& op) {
  wire::Schema columns;
  std::vector<std::string> attributes;
  std::set<std::string_view> seen;
  const std::vector<Word> words = find_words(op.source);
  // A column may hide behind a macro, as in `#define ENERGY c_pe` and `r.ENERGY`.
  std::map<std::string_view, Word> macros;
  for (size_t i = 2; i < words.size(); ++i) {
    if (words[i - 2].text == "define" && words[i - 2].previous == '#')
      macros[words[i - 1].text] = words[i];
  }
  // Columns may be bare up to here: in all of an expression, and in the arguments of our words.
  size_t bare_until = op.is_expression ? op.source.size() : 0;
  for (size_t i = 0; i < words.size(); ++i) {
    Word word = words[i];
    if (word.next == '(' && word.text != "has_column" &&
        vocabulary_of(word.text) != Vocabulary::basic)
      bare_until = std::max(bare_until, end_of_arguments(op.source, word.offset));
    if (const auto macro = macros.find(word.text); macro != macros.end() && word.is_member()) {
      word.text = macro->second.text;
      if (macro->second.next == '[') word.next = '[';
    }
    const std::string name(word.text);
    const auto earlier = [&](size_t back) { return i >= back ? words[i - back].text : ""; };
    if (word.is_member() && earlier(1) == "attr") {
      attributes.push_back(name);
      continue;
    }
    const bool bare_column = word.offset < bare_until && is_bare(word) &&
                             !op.parameters.contains(name) && name != "r" && !name.ends_with("_t");
    if (!(word.is_member() || bare_column) || to_identifier(name) != name) continue;
    if (!seen.insert(word.text).second) continue;
    wire::Type type = wire::lammps_type(name).value_or(wire::Type::i64);
    if (earlier(word.is_member() ? 2 : 1) == "is") type = wire::Type::text;
    columns.push_back({word.next == '[' && type != wire::Type::text ? name + "[1]" : name, type});
  }
  return wire::packed_layout(std::move(columns), std::move(attributes));
}

}  // namespace jitstager::jit
