#include "formats/files/dump/lazy_rows.hpp"

#include <algorithm>

#include "formats/files/dump/text_rows.hpp"

namespace jitstager::files {

void LazyRows::load_columns(const std::vector<bool>& wanted) {
  wire::Table missing = table_;
  unwanted_.clear();
  for (size_t c = 0; c < wanted.size(); ++c) {
    if (!wanted[c]) unwanted_.insert(table_.schema[c].name);
    if (!wanted[c] || is_parsed_[c]) missing.columns[c] = nullptr;
    if (wanted[c]) is_parsed_[c] = true;
  }
  if (std::ranges::any_of(missing.columns, [](const char* column) { return column != nullptr; }))
    parse_checked_rows({starts_[0], starts_[table_.rows]}, missing);
}

void LazyRows::load_rows(std::span<const uint64_t> rows, const std::vector<char*>& into) {
  // The lines are put side by side, since parsing is fastest in batches. A batch stays in the
  // cache.
  constexpr size_t rows_at_once = 1024;
  constexpr size_t lookahead = 16;
  const wire::Table all{table_.schema, rows.size(), into};
  std::string lines;
  for (size_t first = 0; first < rows.size(); first += rows_at_once) {
    wire::Table batch = all.slice(first, std::min(rows_at_once, rows.size() - first));
    lines.clear();
    for (size_t i = first; i < first + batch.rows; ++i) {
      const uint64_t later = rows[std::min(i + lookahead, rows.size() - 1)];
      __builtin_prefetch(starts_[later]);
      __builtin_prefetch(starts_[later + 1] - 1);
      lines.append(starts_[rows[i]], starts_[rows[i] + 1] - starts_[rows[i]]);
    }
    parse_checked_rows(lines, batch);
  }
}

}  // namespace jitstager::files
