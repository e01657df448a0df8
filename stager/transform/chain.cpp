#include "stager/transform/chain.hpp"

#include "stager/transform/binning.hpp"
#include "stager/transform/index.hpp"
#include "stager/transform/partition.hpp"
#include "stager/transform/sort.hpp"

namespace jitstager::stager {

Transformed transform(Workshop& workshop, wire::Table table, const Transforms& transforms,
                      const PairJudge& judge) {
  transforms.check(table.schema);
  std::optional<wire::Table> bonds;
  if (transforms.bonds) {
    const Bonds found = find_bonds(workshop, table, *transforms.bonds, judge);
    bonds = found.bonds;
    table = table.beside(found.coordination);
  }
  for (const Binning& binning : transforms.binnings) add_binning(workshop, table, binning);
  table = sort_rows(workshop, std::move(table), transforms.sort);
  if (transforms.partition)
    table = partition_rows(workshop, std::move(table), *transforms.partition);
  if (!transforms.index.empty()) add_index(workshop, table, transforms.index);
  return {table, bonds};
}

}  // namespace jitstager::stager
