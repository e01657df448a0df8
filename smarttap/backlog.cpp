#include "smarttap/backlog.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/posix/error.hpp"

namespace jitstager::tap {

void Backlog::add(Parcel parcel) {
  end_ = parcel.step + 1;
  parcels_.emplace(end_ - 1, std::move(parcel));
}

wire::Block Backlog::view(const Parcel& parcel) const {
  wire::Block block = parcel.as_block(identity_, first_step.value());
  block.frame.opens_alone = opens_alone && parcel.step == 0;
  block.frame.began += clock_offset;
  block.frame.interval_began += clock_offset;
  return block;
}

void Backlog::write(const Path& directory, const Parcel& parcel) {
  const Path path =
      wire::spill_file(directory, identity_.stream, identity_.rank, *first_step + parcel.step);
  // A `recover` beside us may tidy the directory, or the unfinished file, away.
  for (int tries_left = 3; !spilled_.contains(parcel.step); --tries_left) {
    try {
      std::filesystem::create_directories(path.parent_path());
      owners_.try_emplace(directory, path.parent_path(), *first_step);
      wire::displace_spill_file(path);
      wire::write_spill_file(path, view(parcel));
      spilled_[parcel.step] = path;
    } catch (const std::exception&) {
      if (tries_left == 1) throw;
    }
  }
}

void Backlog::spill(const Path& directory, uint64_t first,
                    const std::function<bool(const Parcel&)>& chosen) {
  for (auto entry = parcels_.lower_bound(first); entry != parcels_.end();) {
    Parcel& parcel = entry->second;
    if (!chosen(parcel)) {
      ++entry;
      continue;
    }
    std::string loss;
    try {
      write(directory, parcel);
    } catch (const std::exception& error) {
      loss = fmt::format("timestep {} of stream '{}' is dropped, as it could not be spilled: {}",
                         parcel.info.timestep, identity_.stream, error.what());
    }
    free_(parcel, loss);
    entry = parcels_.erase(entry);
  }
}

wire::Block Backlog::block(uint64_t step) {
  if (const auto parcel = parcels_.find(step); parcel != parcels_.end())
    return view(parcel->second);
  try {
    if (!spilled_.contains(step))
      throw Error("it was given up while the stagers were away, or could not be spilled");
    if (!mapped_.contains(step)) mapped_[step] = wire::read_spill_file(spilled_[step]);
    return mapped_[step];
  } catch (const Error& error) {
    return {{.stream = identity_.stream,
             .rank = identity_.rank,
             .ranks = identity_.ranks,
             .step = *first_step + step,
             .remark = error.what(),
             .dropped = true}};
  }
}

void Backlog::settle(uint64_t end, const std::function<bool(uint64_t)>& is_safe) {
  oldest_ = std::max(oldest_, end);
  for (; !parcels_.empty() && parcels_.begin()->first < end; parcels_.erase(parcels_.begin()))
    free_(parcels_.begin()->second, "");
  mapped_.erase(mapped_.begin(), mapped_.lower_bound(end));
  for (; !spilled_.empty() && spilled_.begin()->first < end; spilled_.erase(spilled_.begin())) {
    const auto& [step, path] = *spilled_.begin();
    if (is_safe(*first_step + step)) ::unlink(path.c_str());
  }
}

}  // namespace jitstager::tap
