// What the front end learns about a snippet.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "jit/plan.hpp"

namespace jitstager::jit {

struct RoleFunction {
  std::string name;    ///< The user's.
  std::string symbol;  ///< What the kernel calls it.
  wire::Type type = wire::Type::u8;
  bool is_bool = false;
};

struct Roles {
  std::vector<RoleFunction> filters;
  std::vector<RoleFunction> fields;
  std::optional<RoleFunction> batch;
  std::vector<Parameter> parameters;
  std::set<std::string> members_read;
  bool reads_whole_record = false;
  bool has_loops = false;

  std::vector<RoleFunction> functions() const {
    std::vector<RoleFunction> all = filters;
    all.insert(all.end(), fields.begin(), fields.end());
    if (batch) all.push_back(*batch);
    return all;
  }
};

inline std::string parameter_symbol(size_t index) { return "__js_param_" + std::to_string(index); }

}  // namespace jitstager::jit
