#include "stager/live/raw_steps.hpp"

#include "formats/posix/clock.hpp"

namespace jitstager::stager {
namespace {

constexpr size_t most_raw_steps = 3;
constexpr double unused_raw_step_seconds = 600;
constexpr std::chrono::milliseconds wait_for_raw_block(250);

}  // namespace

JITSTAGER_DEFINE_JSON(FetchRaw, client, stream, step, rank)
JITSTAGER_DEFINE_JSON(ReleaseRaw, client)

RawSteps::Step& RawSteps::use(const std::string& stream, uint64_t step) {
  if (!steps_.contains({stream, step}) && steps_.size() == most_raw_steps) {
    steps_.erase(std::ranges::min_element(
        steps_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  Step& used = steps_[{stream, step}];
  used.last_used = posix::steady_time();
  return used;
}

void RawSteps::keep(const wire::Block& block, const Path& scratch) {
  const wire::Frame& frame = block.frame;
  std::unique_lock lock(mutex_);
  // A block is cooked once for each pass.
  if (const Step& step = use(frame.stream, frame.step);
      step.is_released || step.blocks.contains(frame.rank))
    return;
  lock.unlock();
  wire::Block copy{{frame.stream, frame.rank, frame.ranks, frame.step, frame.info}};
  copy.frame.dropped = frame.dropped;
  copy.frame.remark = frame.remark;
  for (size_t s = 0; s < block.tables.size(); ++s) {
    if (frame.sections[s].kind != wire::Section::Kind::raw_records) continue;
    const wire::Table& from = block.tables[s];
    try {
      const wire::Table into = wire::Table::allocate(from.schema, from.rows, scratch);
      for (size_t c = 0; c < from.schema.size(); ++c)
        std::ranges::copy(from.bytes(c), into.columns[c]);
      copy.frame.sections.push_back(frame.sections[s]);
      copy.tables.push_back(into);
    } catch (const std::exception& error) {
      // Only the trial fails, and not the step.
      copy.frame.dropped = true;
      copy.frame.remark = error.what();
    }
  }
  lock.lock();
  use(frame.stream, frame.step).blocks[frame.rank] = std::move(copy);
  changed_.notify_all();
}

void RawSteps::drop_unwanted(double now) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(steps_, [now](const auto& entry) {
    return now - entry.second.last_used > unused_raw_step_seconds;
  });
}

CommandReply RawSteps::answer(const FetchRaw& fetch) {
  std::unique_lock lock(mutex_);
  const std::pair key(fetch.stream, fetch.step);
  const auto has_come = [&] {
    return steps_.contains(key) && steps_[key].blocks.contains(*fetch.rank);
  };
  Step& step = use(fetch.stream, fetch.step);
  step.clients.insert(fetch.client);
  step.is_released = false;
  if (!fetch.rank || !changed_.wait_for(lock, wait_for_raw_block, has_come)) return {};
  const wire::Block& block = steps_[key].blocks[*fetch.rank];
  return {wire::encode(block.frame), block.tables};
}

CommandReply RawSteps::answer(const ReleaseRaw& release) {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, step] : steps_) {
    if (step.clients.erase(release.client) > 0 && step.clients.empty())
      step = {.is_released = true, .last_used = step.last_used};
  }
  return {};
}

}  // namespace jitstager::stager
