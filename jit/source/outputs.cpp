#include "jit/source/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/posix/error.hpp"
#include "jit/source/only_weight.hpp"

namespace jitstager::jit {

ChosenOutputs choose_outputs(const RecordModel& model, const Roles& roles,
                             const std::vector<std::string>& wanted) {
  if (wanted == std::vector<std::string>{only_weight}) {
    if (roles.fields.empty()) return {};
    const RoleFunction& weight = roles.fields[0];
    return {.outputs = {Output{.column = {weight.name, weight.type}, .field = &weight}}};
  }
  std::vector<Output> offered;
  std::vector<Output> on_request;
  for (const RecordModel::Value& value : model.values()) {
    const bool is_alias = value.input && value.input != offered.size();
    std::vector<Output>& list = is_alias || value.is_extra ? on_request : offered;
    list.push_back({value.column, &value});
  }
  for (const RoleFunction& field : roles.fields) {
    auto replaced = std::ranges::find_if(offered, [&](const Output& output) {
      return output.value != nullptr && output.value->access == field.name;
    });
    if (replaced == offered.end())
      replaced = offered.insert(replaced, Output{{.name = field.name}});
    replaced->column.type = field.type;
    replaced->column.implied = false;
    replaced->value = nullptr;
    replaced->field = &field;
  }
  if (wanted.empty()) return {offered};
  if (wanted.size() == 1 &&
      (wanted[0] == wire::no_fields || wanted[0] == wire::fields_for_transforms)) {
    for (const Output& output : offered) {
      if (output.column.name == wire::no_fields) return {{output}};
    }
    return wanted[0] == wire::no_fields ? ChosenOutputs() : ChosenOutputs{offered};
  }

  offered.insert(offered.end(), on_request.begin(), on_request.end());
  std::vector<std::string> names;
  names.reserve(offered.size());
  for (const Output& output : offered) names.push_back(output.column.name);
  std::vector<Output> chosen;
  for (const std::string& name : wanted) {
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size()) {
      return {.misfit = fmt::format("--fields names '{}', which is no column or FIELD. {}", name,
                                    wire::suggest(name, names))};
    }
    chosen.push_back(offered[index]);
    chosen.back().column.implied = false;
  }
  return {chosen};
}

Misfit tags_misfit(const std::vector<std::string>& tags, const wire::Schema& output) {
  for (const std::string& name : tags) {
    const std::optional<size_t> column = find_column(output, name);
    if (column && output[*column].type != wire::Type::text) continue;
    if (column) return "--tag names '" + name + "', which is text and has no statistics";
    return fmt::format("--tag names '{}', which is no stored column. {}", name,
                       wire::suggest(name, column_names(output)));
  }
  return {};
}

}  // namespace jitstager::jit
