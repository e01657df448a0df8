// Stable sorts across the stagers, which leave each with about the same number of rows. The sorts
// are collective.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// NaN comes last in either direction, and -0.0 ties with 0.0.
wire::Table sort_rows(const TransformContext& context, wire::Table table,
                      const std::vector<SortKey>& keys);

/// Sorts by `keys`, which is one column of u64. With `keeps_keys`, that column is appended to the
/// result. `what` names the option in the message if memory is short.
wire::Table sort_by_words(const TransformContext& context, wire::Table table, wire::Table keys,
                          bool keeps_keys, const std::string& what);

/// Returns u64 keys that sort in the same order as a column. For text, they stand for the eight
/// bytes numbered `word`.
wire::Table words_of(const wire::Table& table, size_t column, bool descends, size_t word = 0);

}  // namespace jitstager::stager
