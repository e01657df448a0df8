#include "smarttap/backlog.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/posix/error.hpp"

namespace jitstager::tap {

void Backlog::add(Parcel&& parcel) {
  const uint64_t step = parcel.step;
  parcels_.try_emplace(step, std::move(parcel));
  end_ = step + 1;
}

wire::Block Backlog::view(const Parcel& parcel) const {
  wire::Block block = parcel.as_block(identity_, first_step.value());
  block.frame.opens_alone = opens_alone && parcel.step == 0;
  block.frame.began += clock_offset;
  block.frame.interval_began += clock_offset;
  return block;
}

void Backlog::write(const Path& directory, const Parcel& parcel) {
  const Path path = wire::spill_file(directory, identity_.stream, identity_.rank,
                                     *first_step + parcel.step, identity_.tap);
  // A `recover` beside us may tidy the directory away before it has our owner's file.
  for (int tries_left = 3; !spilled_.contains(parcel.step); --tries_left) {
    try {
      std::filesystem::create_directories(path.parent_path());
      owners_.try_emplace(directory, path.parent_path(), *first_step, identity_.tap);
      wire::write_spill_file(path, view(parcel));
      spilled_[parcel.step] = path;
    } catch (const std::exception&) {
      if (tries_left == 1) throw;
    }
  }
}

void Backlog::spill(const Path& directory, const std::function<bool(const Parcel&)>& chosen) {
  for (auto entry = parcels_.begin(); entry != parcels_.end();) {
    Parcel& parcel = entry->second;
    if (!chosen(parcel)) {
      ++entry;
      continue;
    }
    try {
      use_disk_([&] { write(directory, parcel); });
      free_(parcel, "");
    } catch (const std::exception& error) {
      drop(parcel, error.what());
    }
    entry = parcels_.erase(entry);
  }
}

void Backlog::drop(Parcel& parcel, const std::string& cause) {
  if (first_step && records_losses) lost_.add(run_, *first_step + parcel.step, parcel.info.timestep);
  free_(parcel, fmt::format("timestep {} of stream '{}' is dropped, as it could not be spilled: {}",
                            parcel.info.timestep, identity_.stream, cause));
}

void Backlog::drop_all(const std::string& cause) {
  for (; !parcels_.empty(); parcels_.erase(parcels_.begin())) drop(parcels_.begin()->second, cause);
}

wire::Block Backlog::block(uint64_t step) {
  if (const auto parcel = parcels_.find(step); parcel != parcels_.end())
    return view(parcel->second);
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
             .remark = error.what(),
             .dropped = true,
             .tap = identity_.tap,
             .local_step = step}};
  }
}

void Backlog::free_parcels(wire::StepRange steps) {
  for (auto entry = parcels_.lower_bound(steps.first);
       entry != parcels_.end() && entry->first < steps.end; entry = parcels_.erase(entry)) {
    free_(entry->second, "");
  }
}

void Backlog::forget_stored(wire::StepRange steps) {
  for (auto entry = spilled_.lower_bound(steps.first);
       entry != spilled_.end() && entry->first < steps.end; entry = spilled_.erase(entry)) {
    ::unlink(entry->second.c_str());
  }
  free_parcels(steps);
}

void Backlog::settle(uint64_t end) {
  oldest_ = std::max(oldest_, end);
  free_parcels({0, end});
  mapped_.erase(mapped_.begin(), mapped_.lower_bound(end));
  spilled_.erase(spilled_.begin(), spilled_.lower_bound(end));
}

}  // namespace jitstager::tap
