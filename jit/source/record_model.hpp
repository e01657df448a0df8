// The `record` that a snippet sees: which C member stands for which column.
//
// Column names come from users' files. Only identifiers made here reach generated C.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/wire/data/schema.hpp"

namespace jitstager::jit {

/// `name` with whatever C does not allow in an identifier replaced.
std::string to_identifier(std::string_view name);

std::string_view c_type(wire::Type type);

class RecordModel {
 public:
  /// Something that `r.` can reach.
  struct Value {
    wire::Column column;
    std::string member;           ///< "c_stress"
    std::string access;           ///< "c_stress[1]"
    std::optional<size_t> input;  ///< The input column that it is read from, if any.
    std::string formula;          ///< Otherwise, C that computes it from other members of `r`.
    /// It is stored only if --fields names it, and a PARAM of its name hides it in an expression.
    bool is_extra = false;
  };

  struct Member {
    std::string name;
    wire::Type type;
    std::vector<uint32_t> indices;  ///< Those that exist, ascending; empty if it is no array.
  };

  /// With `given_values`, the record has hidden room for that many, which the host works out.
  explicit RecordModel(const wire::Layout& layout, size_t given_values = 0);

  /// The layout's columns in order, then those computed from them.
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Member>& members() const { return members_; }
  /// The members of `step.attr`, in the layout's order.
  const std::vector<std::string>& attributes() const { return attributes_; }

  const Member* find_member(std::string_view name) const;
  const Value* find_value(std::string_view column) const;
  std::vector<std::string> spellings() const;
  /// The message for a name that is no column, with advice on what to write or tap.
  std::string explain_unknown(const std::string& name) const;
  /// Those of x, y and z that are numbers of the record.
  std::vector<std::string> axes() const;
  /// "r.x, r.y, r.z", with 0 for an axis that the record lacks.
  std::string position() const;

  /// The C types `record`, `batch` and `step_info`.
  std::string declarations() const;

 private:
  void add_scalar(Value value);
  void add_coordinates();
  void add_relativistic_values();

  size_t given_values_;
  std::vector<Value> values_;
  std::vector<Member> members_;
  std::map<std::string, size_t, std::less<>> member_index_;
  std::vector<std::string> attributes_;
};

}  // namespace jitstager::jit
