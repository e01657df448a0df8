#include "stager/live/showcase.hpp"

#include "formats/posix/clock.hpp"
#include "stager/control/transforms.hpp"
#include "stager/pipeline/sieve.hpp"

namespace jitstager::stager {
namespace {

/// Where there are files, a subscriber that is further behind reads those.
constexpr size_t steps_beside_files = 4;
constexpr size_t steps_without_files = 4096;
/// After this many seconds of silence, steps are no longer copied for a subscriber.
constexpr double watcher_timeout = 60;
constexpr std::chrono::duration<double> longest_wait(1);
constexpr std::chrono::duration<double> wait_for_own_rows(10);
constexpr double filter_time_limit = 60;

uint64_t bytes_of(const Product& product) {
  uint64_t bytes = 0;
  for (const wire::Table& table : product.tables) bytes += table.size_in_bytes();
  return bytes;
}

}  // namespace

JITSTAGER_DEFINE_JSON(Await, subscriber, stream, from, latest, only_settled, seconds)
JITSTAGER_DEFINE_JSON(Sighting, settled, header, first_rows)
JITSTAGER_DEFINE_JSON(Fetch, stream, step, first_row, end_row, op)
JITSTAGER_DEFINE_JSON(Portion, schema, rows, faults)

void Showcase::show(const Product& product) {
  const auto shown = std::make_shared<Product>(product);
  files::StepHeader& header = shown->header;
  header.version = {header.version.number};
  std::erase_if(header.annex,
                [](const auto& dataset) { return !dataset.path.starts_with("pieces/"); });

  std::vector<std::shared_ptr<const Product>> dropped;  // They are freed after the lock is.
  const std::scoped_lock lock(mutex_);
  Shelf& shelf = shelves_[header.summary.stream];
  shelf.shown = header.summary.step + 1;
  if (shelf.steps.emplace(header.summary.step, shown).second) bytes_ += bytes_of(*shown);
  while (shelf.steps.size() > (launch_.stores ? steps_beside_files : steps_without_files) ||
         (shelf.steps.size() > 1 && bytes_ > launch_.stager_memory / 4)) {
    bytes_ -= bytes_of(*dropped.emplace_back(shelf.steps.extract(shelf.steps.begin()).mapped()));
  }
  changed_.notify_all();
}

void Showcase::note_settled(const std::string& stream, uint64_t end) {
  const std::scoped_lock lock(mutex_);
  shelves_[stream].settled = end;
  changed_.notify_all();
}

void Showcase::forget_the_silent() {
  std::erase_if(watchers_, [now = posix::steady_time()](const auto& entry) {
    return now - entry.second.last_seen > watcher_timeout;
  });
}

bool Showcase::is_watched(const std::string& stream) {
  const std::scoped_lock lock(mutex_);
  forget_the_silent();
  return !launch_.stores || std::ranges::any_of(watchers_, [&stream](const auto& entry) {
    return entry.second.stream == stream || entry.second.stream == bonds_stream(stream);
  });
}

bool Showcase::has_laggards() {
  const std::scoped_lock lock(mutex_);
  forget_the_silent();
  return !launch_.stores && std::ranges::any_of(watchers_, [this](const auto& entry) {
    return entry.second.from < shelves_[entry.second.stream].shown;
  });
}

void Showcase::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

Sighting Showcase::answer(const Await& await) {
  std::unique_lock lock(mutex_);
  watchers_[await.subscriber] = {await.stream, await.from, posix::steady_time()};
  const Shelf& shelf = shelves_[await.stream];
  changed_.wait_for(lock, std::min(longest_wait, std::chrono::duration<double>(await.seconds)),
                    [&] {
                      return closed_ || shelf.settled > await.from ||
                             (shelf.shown > await.from && !await.only_settled);
                    });
  Sighting sighting{shelf.settled};
  auto step = shelf.steps.lower_bound(await.from);
  if (step == shelf.steps.end() || await.only_settled) return sighting;
  if (await.latest) step = std::prev(shelf.steps.end());
  return {shelf.settled, step->second->header, step->second->first_rows};
}

Answer Showcase::answer(const Fetch& fetch) {
  std::unique_lock lock(mutex_);
  // Stager 0 may have shown its rows a little sooner than we show ours.
  const Shelf& shelf = shelves_[fetch.stream];
  changed_.wait_for(lock, wait_for_own_rows, [&] { return closed_ || shelf.shown > fetch.step; });
  if (!shelf.steps.contains(fetch.step)) return {};
  const std::shared_ptr<const Product> product = shelf.steps.at(fetch.step);
  lock.unlock();

  const files::StepHeader& header = product->header;
  std::optional<Sieve> sieve;
  if (!fetch.op.is_empty() && !header.schema.empty()) sieve.emplace(fetch.op, header, kernels_);
  Portion portion{sieve ? sieve->compilation().output : header.schema};
  jit::Progress progress;
  std::vector<wire::Table> parts;
  uint64_t row = product->first_rows[rank_];
  for (const wire::Table& table : product->tables) {
    const uint64_t first = std::max(fetch.first_row, row);
    const uint64_t end = std::min(fetch.end_row, row + table.rows);
    if (first < end) {
      const wire::Table chosen = table.slice(first - row, end - first);
      portion.rows +=
          parts.emplace_back(sieve ? sieve->sift(chosen, progress, filter_time_limit) : chosen)
              .rows;
    }
    row += table.rows;
  }
  portion.faults = progress.faults;
  Answer reply{portion};
  for (size_t c = 0; c < portion.schema.size(); ++c) {
    for (const wire::Table& part : parts) reply.values.push_back(part.select({c}));
  }
  return reply;
}

}  // namespace jitstager::stager
