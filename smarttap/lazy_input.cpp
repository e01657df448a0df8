#include "smarttap/lazy_input.hpp"

#include <algorithm>
#include <numeric>

namespace jitstager::tap {

const std::vector<const char*>& LazyInput::prepare(wire::LazyColumns& input,
                                                   const wire::Layout& layout,
                                                   const std::vector<const char*>& arrays,
                                                   uint64_t count,
                                                   const jit::Compilation& compilation) {
  const auto width_of = [&layout](const Deferred& column) {
    return width(layout.columns[column.input].type);
  };
  columns_ = layout.columns.size();
  std::vector<bool> wanted(columns_);
  deferred_.clear();
  for (size_t c = 0; c < columns_; ++c) {
    const auto& [is_loaded, copied_to] = compilation.column_uses[c];
    wanted[c] = is_loaded || !copied_to.empty();
    if (!is_loaded && copied_to.size() == 1 && compilation.has_filter && !keeps_most_ &&
        width_of({c}) <= sizeof(uint64_t))
      deferred_.push_back({c, copied_to[0]});
  }
  std::ranges::sort(deferred_, std::greater(), width_of);
  if (!deferred_.empty() && width_of(deferred_[0]) < sizeof(uint64_t)) deferred_.clear();

  if (!deferred_.empty() && row_numbers_.size() < count) {
    row_numbers_.resize(count + count / 8);
    std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
  }
  arrays_ = arrays;
  for (const Deferred& column : deferred_) {
    wanted[column.input] = false;
    arrays_[layout.access[column.input].array] = reinterpret_cast<const char*>(row_numbers_.data());
  }
  input.load_columns(wanted);
  return arrays_;
}

void LazyInput::finish(wire::LazyColumns& input, std::span<char* const> outputs, uint64_t count,
                       uint64_t kept) {
  keeps_most_ = 2 * kept > count;
  if (deferred_.empty()) return;
  const auto* numbers = reinterpret_cast<const uint64_t*>(outputs[deferred_[0].output]);
  kept_rows_.assign(numbers, numbers + kept);
  std::vector<char*> into(columns_);
  for (const Deferred& column : deferred_) into[column.input] = outputs[column.output];
  input.load_rows(kept_rows_, into);
}

}  // namespace jitstager::tap
