#include "stager/transform/chain.hpp"

#include "stager/transform/binning.hpp"
#include "stager/transform/clusters.hpp"
#include "stager/transform/index.hpp"
#include "stager/transform/partition.hpp"
#include "stager/transform/rdf.hpp"
#include "stager/transform/sort.hpp"

namespace jitstager::stager {

Transformed transform(TransformContext& context, files::StepData data, const Transforms& transforms,
                      const PairJudge& judge) {
  wire::Table table = data.records();
  // Each transform frees the rows that it was given, unless something else still refers to them.
  data.tables.clear();
  std::optional<wire::Table> bonds;
  if (transforms.bonds) {
    const Bonds found = find_bonds(context, table, *transforms.bonds, judge);
    bonds = found.bonds;
    table = table.beside(found.coordination);
  }
  if (transforms.rdf) add_rdf(context, table, *transforms.rdf);
  if (transforms.cluster_cutoff)
    table = table.beside(find_clusters(context, table, *transforms.cluster_cutoff));
  for (const Binning& binning : transforms.binnings) add_binning(context, table, binning);
  table = sort_rows(context, std::move(table), transforms.sort);
  if (transforms.partition)
    table = partition_rows(context, std::move(table), *transforms.partition);
  if (!transforms.index.empty()) add_index(context, table, transforms.index);
  data.tables = {table};
  return {data, bonds};
}

}  // namespace jitstager::stager
