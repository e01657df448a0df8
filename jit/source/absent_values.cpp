#include "jit/source/absent_values.hpp"

#include <algorithm>
#include <cctype>
#include <set>

namespace jitstager::jit {
namespace {

/// The names that follow `step.` outside comments.
std::set<std::string_view> step_members_in(std::string_view c) {
  const auto is_in_name = [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '_';
  };
  std::set<std::string_view> members;
  std::string_view last;
  std::string_view before_last;
  while (!c.empty()) {
    if (c.starts_with("//") || c.starts_with("/*")) {
      const std::string_view end = c[1] == '/' ? "\n" : "*/";
      const size_t found = c.find(end, 2);
      c.remove_prefix(found == std::string_view::npos ? c.size() : found + end.size());
      continue;
    }
    const std::string_view token =
        c.substr(0, std::max<size_t>(std::ranges::find_if_not(c, is_in_name) - c.begin(), 1));
    c.remove_prefix(token.size());
    if (std::isspace(static_cast<unsigned char>(token[0])) != 0) continue;
    if (before_last == "step" && last == ".") members.insert(token);
    before_last = last;
    last = token;
  }
  return members;
}

bool needs_box_for(const std::string& axis, const wire::Schema& input) {
  const auto has = [&](const char* suffix) {
    return find_column(input, axis + suffix).has_value();
  };
  return !has("") && (has("s") || (!has("u") && has("su")));
}

}  // namespace

std::vector<std::string> absent_values(const wire::Operator& op, const wire::StepInfo& info,
                                       const wire::Schema& input) {
  const bool has_box = info.box.shape != wire::Box::Shape::none;
  if (has_box && info.time) return {};
  const std::set<std::string_view> members = step_members_in(op.source);
  std::vector<std::string> warnings;
  if (!info.time && members.contains("time"))
    warnings.emplace_back("has no time, so step.time is NaN, and comparisons with it are false");
  if (has_box) return warnings;
  // A snippet that asks which axes are periodic needs the cell only for those, and none is.
  if (members.contains("lo") || members.contains("hi") ||
      (members.contains("cell") && !members.contains("periodic"))) {
    warnings.emplace_back(
        "has no box, so step.lo, step.hi and the lengths in step.cell are NaN, and comparisons "
        "with them are false; give the bounds as numbers or PARAMs");
  }
  if (needs_box_for("x", input) || needs_box_for("y", input) || needs_box_for("z", input))
    warnings.emplace_back("has scaled coordinates but no box, so x, y and z are NaN");
  return warnings;
}

}  // namespace jitstager::jit
