#include "stager/transform/chain.hpp"

#include "stager/transform/binning.hpp"
#include "stager/transform/index.hpp"
#include "stager/transform/partition.hpp"
#include "stager/transform/sort.hpp"

namespace jitstager::stager {

Transformed transform(TransformContext& context, wire::Table table, const Transforms& transforms,
                      const PairJudge& judge) {
  transforms.check(table.schema);
  std::optional<wire::Table> bonds;
  if (transforms.bonds) {
    const Bonds found = find_bonds(context, table, *transforms.bonds, judge);
    bonds = found.bonds;
    table = table.beside(found.coordination);
  }
  for (const Binning& binning : transforms.binnings) add_binning(context, table, binning);
  table = sort_rows(context, std::move(table), transforms.sort);
  if (transforms.partition)
    table = partition_rows(context, std::move(table), *transforms.partition);
  if (!transforms.index.empty()) add_index(context, table, transforms.index);
  return {table, bonds};
}

}  // namespace jitstager::stager
