#include "formats/features/briefing.hpp"

#include <utility>

namespace jitstager::features {

JITSTAGER_DEFINE_JSON(Briefing, step, is_own, values, sites, windows, steered, assigned, id_column,
                      ids_since, ids, adds_ids)

Knowledge::Knowledge(Briefing news, const Knowledge* earlier) : briefing(std::move(news)) {
  if (std::exchange(briefing.adds_ids, false) && earlier != nullptr) {
    briefing.ids = IdSet::union_of(std::array{earlier->briefing.ids, briefing.ids});
  }
  for (const auto& [key, sites] : briefing.sites) point_sets.try_emplace(key, sites.points);
}

std::map<std::string, std::string> Knowledge::parameters_for(const wire::Version& version,
                                                             uint32_t rank) const {
  const auto is_untouched = [&](const std::string& name) {
    const auto when = [&name](const auto& assigned) {
      return assigned.contains(name) ? assigned.at(name) : 0;
    };
    return when(version.assigned) == when(briefing.assigned);
  };
  std::map<std::string, std::string> values = version.for_rank(rank).parameters;
  for (const auto& [name, value] : briefing.steered) {
    if (is_untouched("") && is_untouched(name)) values[name] = value;
  }
  return values;
}

}  // namespace jitstager::features
