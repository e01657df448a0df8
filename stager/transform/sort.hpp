// Stable sorts across the stagers, which leave each with about as many rows.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// NaN comes last in either direction, and -0.0 ties with 0.0.
wire::Table sort_rows(const TransformContext& context, wire::Table table,
                      const std::vector<SortKey>& keys);

/// By `keys`, which is one column of u64. With `keeps_keys` that follows the result's columns.
wire::Table sort_by_words(const TransformContext& context, wire::Table table, wire::Table keys,
                          bool keeps_keys, const std::string& what);

/// Words that sort as a column does; for text, as eight of its bytes do.
wire::Table words_of(const wire::Table& table, size_t column, bool descends, size_t word = 0);

}  // namespace jitstager::stager
