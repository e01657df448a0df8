// What the front end learns about a snippet. A role is a word that marks a function for the kernel
// to call, such as FILTER or FIELD.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "jit/plan.hpp"

namespace jitstager::jit {

struct RoleFunction {
  std::string name;    ///< The name in the snippet.
  std::string symbol;  ///< What the kernel calls it.
  wire::Type type = wire::Type::u8;
  bool is_bool = false;
};

/// How a kernel gets a summarised value: from a function of the record, or else from a column.
struct Source {
  std::optional<RoleFunction> function;
  std::string access;
};

/// A quantile's level: a function of the PARAMs, or else a constant.
struct Level {
  std::optional<RoleFunction> function;
  double constant = 0;
};

struct ProfileRole {
  RoleFunction bounds;  ///< It gives each axis's lo, hi and bins, for the numbers from 0 on.
  std::vector<Source> axes;
};

/// The code behind each entry of FeatureUses, in the same order.
struct FeatureRoles {
  FeatureUses needs;
  std::vector<Source> subjects;
  std::optional<Source> weight;
  std::vector<Source> sites;
  std::vector<Source> histograms;
  std::vector<RoleFunction> bounds;  ///< Each gives a histogram's lo, hi or bins for 0, 1 or 2.
  std::vector<ProfileRole> profiles;
  std::vector<Level> levels;
  std::vector<std::string> feature_names;
  std::string id_access;
  /// The prelude numbers each place where a word is used. These say what the place stands for.
  std::map<int64_t, size_t> feature_at;
  std::map<int64_t, size_t> sites_at;
  std::map<int64_t, size_t> alert_at;
  std::map<int64_t, size_t> given_at;

  std::vector<Source> sources() const {
    std::vector<Source> all = subjects;
    if (weight) all.push_back(*weight);
    all.insert(all.end(), histograms.begin(), histograms.end());
    all.insert(all.end(), sites.begin(), sites.end());
    for (const ProfileRole& profile : profiles)
      all.insert(all.end(), profile.axes.begin(), profile.axes.end());
    return all;
  }
};

/// The parts of the filters that may be run in any order. Each is a function of the record.
struct FilterTests {
  std::vector<RoleFunction> functions;  ///< A record is kept if all hold. The names are their text.
  /// For each, the offsets in the record that it reads, as far as they are known.
  std::vector<std::set<int64_t>> offsets_read;
  bool are_negated = false;  ///< In that case, a record is rejected if all hold.
  std::vector<RoleFunction>
      checks;  ///< The filters can fault only on a record for which one holds.
};

struct Roles {
  std::vector<RoleFunction> filters;
  FilterTests tests;
  /// The FIELDs are costly and cannot fault, so they are computed for many survivors at once.
  bool packs_fields = false;
  std::vector<RoleFunction> fields;
  std::vector<RoleFunction> series;
  std::optional<RoleFunction> batch;
  std::optional<RoleFunction> weight;
  std::optional<RoleFunction> steer;
  std::optional<RoleFunction> trigger;
  std::optional<RoleFunction> schedule;
  std::optional<RoleFunction> pair;
  std::set<std::string> members_paired;  ///< The members of `record` that PAIR can read.
  Condition condition;
  FeatureRoles features;
  std::vector<Parameter> parameters;
  std::set<std::string> members_read;
  bool reads_whole_record = false;
  bool has_loops = false;
  /// The C of a function for each summarised expression that has none yet, with the offset of the
  /// expression's word in the snippet's C.
  std::map<std::string, size_t> wanted_functions;

  std::vector<RoleFunction> functions() const {
    std::vector<RoleFunction> all = filters;
    all.insert(all.end(), fields.begin(), fields.end());
    all.insert(all.end(), features.bounds.begin(), features.bounds.end());
    all.insert(all.end(), series.begin(), series.end());
    for (const ProfileRole& profile : features.profiles) all.push_back(profile.bounds);
    const auto add = [&all](const std::optional<RoleFunction>& function) {
      if (function) all.push_back(*function);
    };
    for (const auto& single : {batch, steer, trigger, schedule, pair}) add(single);
    for (const Source& source : features.sources()) add(source.function);
    for (const Level& level : features.levels) add(level.function);
    return all;
  }

  /// The names of the kernel's arguments: the PARAMs, the features, and the bounds of bins.
  std::vector<std::string> argument_names() const {
    std::vector<std::string> names = features.feature_names;
    for (size_t p = parameters.size(); p-- > 0;) names.insert(names.begin(), parameters[p].name);
    for (const std::string& name : features.needs.histograms) {
      names.insert(names.end(), {name + ".lo", name + ".hi", name + ".bins"});
    }
    for (const ProfileUse& profile : features.needs.profiles) {
      for (uint32_t axis = 0; axis < profile.axes; ++axis) {
        const std::string name = profile.name + "." + std::to_string(axis);
        names.insert(names.end(), {name + ".lo", name + ".hi", name + ".bins"});
      }
    }
    return names;
  }
};

inline std::string parameter_symbol(size_t index) { return "__js_param_" + std::to_string(index); }

}  // namespace jitstager::jit
