#include "stager/live/subscriber_cache.hpp"

#include "formats/posix/clock.hpp"
#include "stager/control/transforms.hpp"
#include "stager/cook/reader_filter.hpp"

namespace jitstager::stager {
namespace {

/// Where there are files, a subscriber that is further behind reads those.
constexpr size_t steps_beside_files = 4;
constexpr size_t steps_without_files = 4096;
/// After this many seconds of silence, steps are no longer copied for a subscriber.
constexpr double watcher_timeout = 60;
constexpr std::chrono::duration<double> longest_await(1);
constexpr std::chrono::duration<double> wait_for_own_rows(10);
constexpr double filter_time_limit = 60;

uint64_t bytes_of(const files::StepData& data) {
  uint64_t bytes = data.bytes_of_records();
  if (!data.arrays) return bytes;
  for (const auto& [name, written] : data.arrays->arrays) {
    for (const grid::Cells& cells : written.cells) bytes += cells.bytes();
  }
  return bytes;
}

}  // namespace

JITSTAGER_DEFINE_JSON(FetchCells, stream, step, array, rank, ranks)
JITSTAGER_DEFINE_JSON(Await, subscriber, stream, from, latest, only_settled, seconds)
JITSTAGER_DEFINE_JSON(StepNotice, settled, header, first_rows)
JITSTAGER_DEFINE_JSON(Fetch, stream, step, first_row, end_row, op)
JITSTAGER_DEFINE_JSON(Portion, schema, rows, faults)

void SubscriberCache::show(ShownStep step) {
  const auto shown = std::make_shared<ShownStep>(std::move(step));
  files::StepHeader& header = shown->header;
  header.version = {header.version.number};
  std::erase_if(header.auxiliary,
                [](const auto& dataset) { return !dataset.path.starts_with("pieces/"); });

  std::vector<std::shared_ptr<const ShownStep>> dropped;  // Freed after the lock is released.
  const std::scoped_lock lock(mutex_);
  CachedStream& cached = streams_[header.summary.stream];
  cached.shown = header.summary.step + 1;
  if (cached.steps.emplace(header.summary.step, shown).second) bytes_ += bytes_of(shown->data);
  while (cached.steps.size() > (launch_.stores ? steps_beside_files : steps_without_files) ||
         (cached.steps.size() > 1 && bytes_ > launch_.stager_memory / 4)) {
    bytes_ -=
        bytes_of(dropped.emplace_back(cached.steps.extract(cached.steps.begin()).mapped())->data);
  }
  changed_.notify_all();
}

void SubscriberCache::note_settled(const std::string& stream, uint64_t end) {
  const std::scoped_lock lock(mutex_);
  streams_[stream].settled = end;
  changed_.notify_all();
}

void SubscriberCache::drop_silent_subscribers() {
  std::erase_if(watchers_, [now = posix::steady_time()](const auto& entry) {
    return now - entry.second.last_seen > watcher_timeout;
  });
}

bool SubscriberCache::is_watched(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  drop_silent_subscribers();
  return !launch_.stores || std::ranges::any_of(watchers_, [&stream](const auto& entry) {
    return entry.second.stream == stream || entry.second.stream == bonds_stream(stream);
  });
}

bool SubscriberCache::has_laggards() {
  const std::scoped_lock lock(mutex_);
  drop_silent_subscribers();
  return !launch_.stores && std::ranges::any_of(watchers_, [this](const auto& entry) {
    return entry.second.from < streams_[entry.second.stream].shown;
  });
}

void SubscriberCache::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

StepNotice SubscriberCache::answer(const Await& await) {
  std::unique_lock lock(mutex_);
  watchers_[await.subscriber] = {await.stream, await.from, posix::steady_time()};
  const CachedStream& cached = streams_[await.stream];
  changed_.wait_for(lock, std::min(longest_await, std::chrono::duration<double>(await.seconds)),
                    [&] {
                      return closed_ || cached.settled > await.from ||
                             (cached.shown > await.from && !await.only_settled);
                    });
  StepNotice notice{cached.settled};
  auto step = cached.steps.lower_bound(await.from);
  if (step == cached.steps.end() || await.only_settled) return notice;
  if (await.latest) step = std::prev(cached.steps.end());
  return {cached.settled, step->second->header, step->second->first_rows};
}

std::shared_ptr<const ShownStep> SubscriberCache::find(const std::string& stream, uint64_t step) {
  std::unique_lock lock(mutex_);
  // Stager 0 may have announced the step just before this stager caches its own rows.
  const CachedStream& cached = streams_[stream];
  changed_.wait_for(lock, wait_for_own_rows, [&] { return closed_ || cached.shown > step; });
  return cached.steps.contains(step) ? cached.steps.at(step) : nullptr;
}

CommandReply SubscriberCache::answer(const FetchCells& fetch) {
  const std::shared_ptr<const ShownStep> output_step = find(fetch.stream, fetch.step);
  if (!output_step || !output_step->data.arrays) return {};
  const grid::Array* array = find_array(output_step->header.summary.arrays, fetch.array);
  if (array == nullptr || fetch.rank >= fetch.ranks) throw UsageError("the step has no such cells");
  const auto packed = std::make_shared<std::string>();
  grid::pack_cells(
      output_step->data.arrays->within(array->name, share_of(*array, fetch.rank, fetch.ranks)),
      *packed);
  return {packed->size(),
          {wire::Table{{{"cells", wire::Type::u8}}, packed->size(), {packed->data()}, packed}}};
}

CommandReply SubscriberCache::answer(const Fetch& fetch) {
  const std::shared_ptr<const ShownStep> output_step = find(fetch.stream, fetch.step);
  if (!output_step) return {};
  const files::StepHeader& header = output_step->header;
  std::optional<ReaderFilter> filter;
  if (!fetch.op.is_empty() && !header.schema.empty()) filter.emplace(fetch.op, header, kernels_);
  Portion portion{filter ? filter->compilation().output : header.schema};
  jit::Progress progress;
  std::vector<wire::Table> parts;
  uint64_t row = output_step->first_rows[rank_];
  for (const wire::Table& table : output_step->data.tables) {
    const uint64_t first = std::max(fetch.first_row, row);
    const uint64_t end = std::min(fetch.end_row, row + table.rows);
    if (first < end) {
      const wire::Table chosen = table.slice(first - row, end - first);
      portion.rows +=
          parts.emplace_back(filter ? filter->apply(chosen, progress, filter_time_limit) : chosen)
              .rows;
    }
    row += table.rows;
  }
  portion.faults = progress.faults;
  CommandReply reply{portion, {}, filter ? nullptr : output_step->memory};
  for (size_t c = 0; c < portion.schema.size(); ++c) {
    for (const wire::Table& part : parts) reply.values.push_back(part.select({c}));
  }
  return reply;
}

}  // namespace jitstager::stager
