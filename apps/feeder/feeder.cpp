#include "apps/feeder/feeder.hpp"

#include <algorithm>
#include <thread>

#include "apps/feeder/tap_calls.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"
#include "smarttap/private_api.hpp"

namespace jitstager::apps {
namespace {

/// Below this a thread costs more than it saves.
constexpr uint64_t rows_per_thread = 20000;

/// Gives the table, and one of `ranks` shares of each array's cells. `lazy` is set if some of the
/// table's values are still to be loaded from there.
void feed_share(smarttap* tap, const wire::StepInfo& info, const wire::Table& table,
                const grid::ArrayWrites* arrays, uint32_t rank, uint32_t ranks,
                const std::optional<Origin>& origin, wire::LazyColumns* lazy = nullptr) {
  begin_step(tap, info);
  if (origin) check_call(tap, smarttap_origin(tap, origin->began, origin->interval_began));
  for (size_t c = 0; c < table.schema.size(); ++c) {
    const wire::Column& column = table.schema[c];
    check_call(tap,
               smarttap_field(tap, column.name.c_str(), static_cast<smarttap_type>(column.type),
                              table.columns[c], static_cast<ptrdiff_t>(width(column.type))));
    describe_column(tap, column);
  }
  static const grid::ArrayWrites none;
  for (const auto& [name, written] : (arrays != nullptr ? *arrays : none).arrays) {
    declare_array(tap, written.array);
    for (const grid::Cells& cells : written.cells)
      write_cells(tap, name, cells, share_of(written.array, rank, ranks));
  }
  check_call(tap, lazy != nullptr ? smarttap_private_end_lazily(tap, table.rows, *lazy)
                                  : smarttap_end(tap, table.rows));
  if (const char* warning = smarttap_warning(tap)) warn(warning);
}

}  // namespace

void feed_block(smarttap* tap, const wire::StepInfo& info, const files::StepData& data,
                const std::optional<Origin>& origin) {
  feed_share(tap, info, data.records(), data.arrays.get(), 0, 1, origin);
}

void Feeder::feed(const std::string& stream, const wire::StepInfo& info,
                  const files::StepData& data) {
  const wire::Table table = data.records();
  for_each_rank(stream, table.rows,
                [&](smarttap* tap, uint32_t rank, uint64_t first, uint64_t count) {
                  feed_share(tap, info, table.slice(first, count), data.arrays.get(), rank, ranks_,
                             std::nullopt);
                });
}

std::set<std::string> Feeder::feed(const std::string& stream, const wire::StepInfo& info,
                                   const files::LazyRows& rows) {
  std::vector<std::optional<std::set<std::string>>> unwanted(ranks_);
  for_each_rank(stream, rows.table().rows,
                [&](smarttap* tap, uint32_t rank, uint64_t first, uint64_t count) {
                  files::LazyRows share = rows.slice(first, count);
                  feed_share(tap, info, share.table(), nullptr, rank, ranks_, std::nullopt, &share);
                  if (count > 0) unwanted[rank] = share.unwanted();
                });
  // The last rank has rows if any has.
  std::set<std::string> by_all = unwanted.back().value_or(std::set<std::string>());
  for (const auto& by_one : unwanted)
    std::erase_if(by_all,
                  [&](const std::string& name) { return by_one && !by_one->contains(name); });
  return by_all;
}

void Feeder::for_each_rank(const std::string& stream, uint64_t rows, const FeedRank& feed_rank) {
  std::vector<Handle>& taps = streams_[stream];
  while (taps.size() < ranks_) {
    smarttap* tap = nullptr;
    const int code = smarttap_open(&tap, stream.c_str(), static_cast<int>(taps.size()),
                                   static_cast<int>(ranks_));
    taps.emplace_back(tap, smarttap_close);
    if (code != SMARTTAP_OK) throw Error(smarttap_error(tap));
  }
  // A tap waits only for earlier steps, which every rank has ended, so one thread can serve many.
  const size_t threads = std::min<uint64_t>(
      {ranks_, std::max(std::thread::hardware_concurrency(), 1U), rows / rows_per_thread + 1});
  posix::in_parallel(threads, [&](size_t thread) {
    for (size_t rank = thread; rank < ranks_; rank += threads) {
      const uint64_t first = rows * rank / ranks_;
      feed_rank(taps[rank].get(), rank, first, rows * (rank + 1) / ranks_ - first);
    }
  });
}

void Feeder::close() {
  for (auto& [stream, taps] : streams_) {
    for (Handle& tap : taps) {
      if (smarttap_close(tap.release()) != SMARTTAP_OK) throw Error(smarttap_error(nullptr));
    }
  }
}

}  // namespace jitstager::apps
