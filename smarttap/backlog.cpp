#include "smarttap/backlog.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/posix/error.hpp"

namespace jitstager::tap {

void Backlog::add(PendingBlock&& pending) {
  const uint64_t step = pending.step;
  pending_blocks_.try_emplace(step, std::move(pending));
  end_ = step + 1;
}

wire::Block Backlog::view(const PendingBlock& pending) const {
  wire::Block block = pending.as_block(identity_, first_step.value());
  block.frame.opens_alone = opens_alone && pending.step == 0;
  block.frame.began += clock_offset;
  block.frame.interval_began += clock_offset;
  return block;
}

void Backlog::write(const Path& directory, const PendingBlock& pending) {
  const Path path = wire::spill_file(directory, identity_.stream, identity_.rank,
                                     *first_step + pending.step, identity_.tap);
  // A `recover` beside us may tidy the directory away before it has our owner's file.
  for (int tries_left = 3; !spilled_.contains(pending.step); --tries_left) {
    try {
      std::filesystem::create_directories(path.parent_path());
      owners_.try_emplace(directory, path.parent_path(), *first_step, identity_.tap);
      wire::write_spill_file(path, view(pending));
      timesteps_[pending.step] = pending.info.timestep;
      spilled_[pending.step] = path;
    } catch (const std::exception&) {
      if (tries_left == 1) throw;
    }
  }
}

void Backlog::spill(const Path& directory, wire::StepRange steps) {
  for (auto entry = pending_blocks_.lower_bound(steps.first);
       entry != pending_blocks_.end() && entry->first < steps.end;) {
    PendingBlock& pending = entry->second;
    try {
      use_disk_([&] { write(directory, pending); });
      free_(pending, "");
    } catch (const std::exception& error) {
      drop(pending, error.what());
    }
    entry = pending_blocks_.erase(entry);
  }
}

void Backlog::drop(PendingBlock& pending, const std::string& cause) {
  timesteps_[pending.step] = pending.info.timestep;
  if (first_step && records_losses)
    lost_.add(run_, *first_step + pending.step, pending.step, pending.info.timestep);
  free_(pending,
        fmt::format("timestep {} of stream '{}' is dropped, as it could not be spilled: {}",
                    pending.info.timestep, identity_.stream, cause));
}

void Backlog::drop_all(const std::string& cause) {
  for (; !pending_blocks_.empty(); pending_blocks_.erase(pending_blocks_.begin()))
    drop(pending_blocks_.begin()->second, cause);
}

wire::Block Backlog::block(uint64_t step) {
  if (const auto pending = pending_blocks_.find(step); pending != pending_blocks_.end())
    return view(pending->second);
  try {
    if (!spilled_.contains(step))
      throw Error("it was given up while the stagers were away, or could not be spilled");
    if (!mapped_.contains(step))
      use_disk_([&] { mapped_[step] = wire::read_spill_file(spilled_[step]); });
    // The stagers may have given the tap other numbers than it chose when it was alone.
    mapped_[step].frame.step = *first_step + step;
    return mapped_[step];
  } catch (const Error& error) {
    return {{.stream = identity_.stream,
             .rank = identity_.rank,
             .ranks = identity_.ranks,
             .step = *first_step + step,
             .info = {.timestep = timesteps_[step]},
             .remark = error.what(),
             .dropped = true,
             .tap = identity_.tap,
             .local_step = step}};
  }
}

void Backlog::free_blocks(wire::StepRange steps) {
  for (auto entry = pending_blocks_.lower_bound(steps.first);
       entry != pending_blocks_.end() && entry->first < steps.end;
       entry = pending_blocks_.erase(entry)) {
    free_(entry->second, "");
  }
}

void Backlog::forget_stored(wire::StepRange steps) {
  for (auto entry = spilled_.lower_bound(steps.first);
       entry != spilled_.end() && entry->first < steps.end; entry = spilled_.erase(entry)) {
    ::unlink(entry->second.c_str());
  }
  free_blocks(steps);
}

void Backlog::settle(uint64_t end) {
  free_blocks({0, end});
  mapped_.erase(mapped_.begin(), mapped_.lower_bound(end));
  spilled_.erase(spilled_.begin(), spilled_.lower_bound(end));
  timesteps_.erase(timesteps_.begin(), timesteps_.lower_bound(end));
}

}  // namespace jitstager::tap
