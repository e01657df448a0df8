#include "stager/service/share.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/service/pull.hpp"

namespace jitstager::stager {

Share::Share(Station& station, const note::OperatorSchedule& operator_schedule)
    : station_(station),
      roster_(station, operator_schedule),
      oldest_(operator_schedule.first_step) {
  station_.scheduler.open(session(), operator_schedule.first_step, roster_.first_rank(),
                          roster_.size());
  station_.write_queue.settle(stream(), operator_schedule.first_step);
}

Share::~Share() {
  station_.scheduler.close(session());
  station_.write_queue.withdraw(stream());
}

Share::Seating Share::seat(TapId tap, const wire::Hello& hello) {
  // A tap seated during a swap could cook a step that the swap has already claimed.
  if (roster_.operator_schedule().swap != 0) return Seating::later;
  if (roster_.seats().contains(hello.rank)) {
    const TapTable::Seat& seat = roster_.at(hello.rank);
    if (seat.id == hello.tap && !seat.is_lost)
      lose(hello.rank, "it had given the stagers up, and is now back");
    if (seat.is_lost) return Seating::later;
  }
  std::vector<wire::Message> greetings;
  if (tuning_) greetings.emplace_back(*tuning_);
  if (prepared_) greetings.emplace_back(wire::FeatureUpdate{to_binary(prepared_->feature_set)});
  return roster_.seat(tap, hello, greetings) ? Seating::seated : Seating::dismissed;
}

void Share::hear(uint32_t rank, wire::Message message) {
  const TapTable::Seat& seat = roster_.at(rank);
  if (auto* frame = std::get_if<wire::Frame>(&message)) {
    request(rank, std::move(*frame));
  } else if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    roster_.hear(rank, *fence);
  } else if (const auto* request = std::get_if<wire::VetRequest>(&message)) {
    vet(seat.tap, *request);
  } else if (const auto* reply = std::get_if<wire::Reply>(&message)) {
    if (inquiry_) inquiry_->hear(rank, *reply);
  } else if (auto* phases = std::get_if<wire::Phases>(&message)) {
    phases->began += posix::steady_time() - station_.clock();
    station_.scheduler.note_phases(session(), rank, *phases);
  } else if (const auto* waiting = std::get_if<wire::Waiting>(&message)) {
    waiting->waiting ? void(waiting_.insert(rank)) : void(waiting_.erase(rank));
    station_.scheduler.note_waiting(session(), rank, waiting->waiting);
    hurry_for(rank);
  } else if (std::holds_alternative<wire::Close>(message)) {
    leave(seat.next_step, "");
  }
}

/// A waiting tap's steps are stored only once every other tap's blocks of them are pulled too.
void Share::hurry_for(uint32_t rank) {
  const uint64_t end = roster_.at(rank).next_step;
  if (!waiting_.contains(rank) || end <= hurry_told_) return;
  hurry_told_ = end;
  station_.tell(0, note::Hurry{session(), end});
}

void Share::request(uint32_t rank, wire::Frame frame) {
  TapTable::Seat& seat = roster_.at(rank);
  if (frame.step != seat.next_step || frame.rank != rank)
    return lose(rank, "it sent a step out of turn");
  ++seat.next_step;
  for (const wire::Section& section : frame.sections) {
    if (section.kind != wire::Section::Kind::raw_records || section.schema.empty()) continue;
    wire::Layout& known = station_.layouts[stream()];
    auto attributes = frame.info.numeric_attribute_names();
    if (known.columns != section.schema || known.attributes != attributes)
      known = wire::packed_layout(section.schema, std::move(attributes));
  }
  if (frame.step == roster_.operator_schedule().first_step && rank == 0)
    station_.tell(0, note::Began{session(), frame.info.timestep});
  station_.scheduler.submit(session(),
                            request_for(frame, seat.memory.has_value(), posix::steady_time()));
  hurry_for(rank);
  Step& step = steps_[frame.step];
  step.timestep = frame.info.timestep;
  const uint64_t index = frame.step;
  step.counts[rank] =
      station_.scheduler.is_paced(session(), index) ? count_rows(frame) : StepMetadata();
  step.unpulled[rank].block.frame = std::move(frame);
  if (step.counts.size() == roster_.size()) report_count(index);
}

void Share::report_count(uint64_t index) {
  note::Counted counted{session(), index};
  for (const auto& [rank, count] : steps_.at(index).counts) {
    if (!station_.scheduler.is_paced(session(), index)) break;
    counted.metadata ? counted.metadata->append(count) : void(counted.metadata = count);
  }
  station_.tell(0, std::move(counted));
}

void Share::vet(TapId tap, const wire::VetRequest& request) {
  if (request.op.array.empty()) station_.layouts[stream()] = request.layout;
  Station& station = station_;
  station.vetting.run(
      [&station, plan = jit::plan_for(request.op, request.layout, request.variant)] {
        return station.kernels.compile(plan)->ok();
      },
      [&station, tap, ticket = request.ticket](std::future<bool> accepted) {
        try {
          station.taps.send(tap, wire::VetResult{ticket, accepted.get()});
        } catch (const std::exception& error) {
          warn(error.what());
          station.taps.send(tap, wire::VetResult{.ticket = ticket, .ask_again = true});
        }
      });
}

void Share::advance() {
  // During a swap it is not known which version a raw block needs.
  if (roster_.operator_schedule().swap == 0) {
    for (const Arrival& arrival : std::exchange(pulled_, {})) start_cooking(arrival);
  }
  roster_.report_fence();
}

void Share::pull(const Grant& grant) {
  const TapTable::Seat& seat = roster_.at(grant.rank);
  Arrival& arrival = steps_.at(grant.step).unpulled.at(grant.rank);
  const auto land = while_alive(*this, [this](const Grant& landed) {
    station_.scheduler.note_landed(landed, posix::steady_time());
    if (!landed.is_last) return;
    pulled_.push_back(std::move(steps_.at(landed.step).unpulled.extract(landed.rank).mapped()));
    pulled_.back().pull_ended = station_.clock();
  });
  try {
    if (arrival.pull_began == 0) {
      arrival.pull_began = station_.clock();
      if (grant.in_scratch) arrival.scratch = wire::RunDirectory(station_.launch.out).live();
      const wire::Frame& frame = arrival.block.frame;
      arrival.block = seat.memory ? map_block(frame, *seat.memory)
                                  : allocate_block(frame, station_.landing, arrival.scratch);
    }
  } catch (const Error& error) {
    return leave(grant.step, fmt::format("step {} of '{}' could not be pulled: {}", grant.step,
                                         stream(), error.what()));
  }
  if (seat.memory) return land(grant);
  read_portion(arrival.block, grant, station_.taps, seat.tap, [land, grant] { land(grant); });
}

features::FeaturesPointer Share::features_for(uint64_t step) const {
  return prepared_ && prepared_->feature_set.step == step ? prepared_ : nullptr;
}

void Share::start_cooking(const Arrival& arrival) {
  const wire::Frame& frame = arrival.block.frame;
  const uint64_t step = frame.step;
  station_.cooking.run(
      [&station = station_, arrival,
       version = version_at(roster_.operator_schedule().versions, step),
       known = features_for(step)] {
        return cook(arrival.block, version, known, station.launch, station.kernels,
                    arrival.scratch);
      },
      while_alive(*this, [this, step, arrival](std::future<std::optional<CookedBlock>> cooked) {
        try {
          finish_cooking(arrival, cooked.get());
        } catch (const std::exception& error) {
          leave(step, fmt::format("step {} of '{}' could not be cooked: {}", step, stream(),
                                  error.what()));
        }
      }));
}

void Share::finish_cooking(const Arrival& arrival, std::optional<CookedBlock> cooked) {
  const wire::Frame& frame = arrival.block.frame;
  Step& step = steps_.at(frame.step);
  if (!cooked) return (features_for(frame.step) ? pulled_ : step.deferred).push_back(arrival);
  if (cooked->metadata.is_only_summarised) step.deferred.push_back(arrival);
  StepMetadata& own = cooked->metadata;
  own.summary.transport = roster_.at(frame.rank).memory ? "mapped" : "fabric";
  own.ready += station_.clock_offset;
  own.timing.queued = std::max(0.0, arrival.pull_began - own.began - own.timing.blocked);
  own.timing.pulled = arrival.pull_ended - arrival.pull_began;
  own.timing.processed = own.ready - arrival.pull_ended;
  step.cooked[frame.rank] = std::move(*cooked);
  if (step.reservation) write_ahead(frame.step, frame.rank);
  if (step.cooked.size() < roster_.size()) return;

  StepMetadata metadata = step.cooked.begin()->second.metadata;
  for (auto block = std::next(step.cooked.begin()); block != step.cooked.end(); ++block) {
    metadata.append(block->second.metadata);
  }
  for (auto& [hash, source] : metadata.kernels) {
    if (kernels_told_.contains(hash)) source.clear();
  }
  if (!metadata.is_only_summarised) queue_writes(metadata, step);
  station_.tell(0, note::StepCooked{session(), std::move(metadata)});
}

void Share::queue_writes(const StepMetadata& metadata, Step& step) {
  step.writes = std::make_shared<QueuedWrites>();
  for (auto& [rank, block] : step.cooked) step.writes->append(std::move(block.writes));
  if (metadata.problem.empty() && !station_.launch.compactor_without.contains("stealing"))
    station_.write_queue.offer(stream(), metadata.summary.step, roster_.operator_schedule().ranks,
                               step.writes);
  if (metadata.arrays.empty()) return;
  auto& [arrays, info] = station_.arrays[stream()] = {{}, metadata.info};
  for (const auto& [name, declared] : metadata.arrays) arrays.push_back(declared.array);
}

void Share::brief(const features::FeatureSet& feature_set) {
  prepared_ = std::make_shared<features::PreparedFeatures>(feature_set, prepared_.get());
  // A step's own features come when every tap has sent its block.
  if (!feature_set.is_own) {
    roster_.tell_all(wire::FeatureUpdate{to_binary(feature_set)});
  }
  const auto step = steps_.find(feature_set.step);
  if (step == steps_.end()) return;
  for (Arrival& arrival : std::exchange(step->second.deferred, {})) {
    step->second.cooked.erase(arrival.block.frame.rank);
    pulled_.push_back(std::move(arrival));
  }
}

void Share::ask(const note::Asked& asked) {
  inquiry_ = std::make_shared<QuantileRound>(station_, asked);
  for (const auto& [rank, seat] : roster_.seats()) {
    inquiry_->add(rank, seat.tap, steps_.at(asked.step).cooked.at(rank));
    if (seat.is_lost) stand_in_for(rank);
  }
  inquiry_->start();
}

void Share::stand_in_for(uint32_t rank) {
  if (!inquiry_ || inquiry_->stand_in_for(rank)) return;
  leave(inquiry_->step(),
        fmt::format(
            "rank {} of '{}' is lost, and with it the values that a quantile of step {} needs",
            rank, stream(), inquiry_->step()));
}

void Share::tune(const wire::Tuning& tuning) {
  tuning_ = tuning;
  roster_.tell_all(tuning);
}

void Share::place(const note::Place& place) {
  if (!place.reservation) return station_.scheduler.stop_pacing(session(), place.step);
  Step& step = steps_.at(place.step);
  step.reservation = place.reservation;
  uint64_t row = place.first_row;
  for (const auto& [rank, count] : step.counts)
    step.first_rows[rank] = std::exchange(row, row + count.summary.records_out);
  for (const auto& [rank, block] : step.cooked) write_ahead(place.step, rank);
}

void Share::write_ahead(uint64_t index, uint32_t rank) {
  Step& step = steps_.at(index);
  const auto first_row = step.first_rows.extract(rank);
  CookedBlock& block = step.cooked.at(rank);
  if (first_row.empty()) return;
  // A block with a problem makes its step a gap, and may not fit the room.
  const bool fits = block.metadata.problem.empty();
  station_.storing.run(
      [&launch = station_.launch, reservation = *step.reservation, row = first_row.mapped(), fits,
       tables = std::exchange(block.tables, {}), failure = step.write_failure] {
        try {
          if (fits && !*failure)
            fill_step_file(open_unfinished(launch, reservation), reservation.offsets, row, tables);
        } catch (const std::exception&) {
          *failure = std::current_exception();
        }
      },
      while_alive(*this, [this, index, rank](const std::future<void>& /*done*/) {
        station_.scheduler.note_written(session(), index, rank);
      }));
}

LocalData Share::hand_over(uint64_t index) {
  LocalData local_data;
  local_data.bytes_stolen = [&queue = station_.write_queue, stream = stream()] {
    return queue.take_stolen(stream);
  };
  if (!steps_.contains(index)) return local_data;
  Step& step = steps_[index];
  for (auto& [rank, block] : step.cooked) {
    std::ranges::move(std::exchange(block.tables, {}), std::back_inserter(local_data.tables));
    local_data.is_borrowed |= roster_.at(rank).memory.has_value();
  }
  local_data.writes = step.writes;
  local_data.has_written = step.reservation.has_value();
  local_data.write_failure = step.write_failure;
  step.first_rows.clear();
  return local_data;
}

void Share::settle(const note::Settled& settled) {
  const uint64_t step = settled.step;
  oldest_ = step + 1;
  station_.scheduler.settle(session());
  station_.landing.age();
  station_.write_queue.settle(stream(), step + 1);
  if (roster_.size() == 0) return;
  for (const auto& [rank, block] : steps_.at(step).cooked) {
    for (const auto& [hash, source] : block.metadata.kernels) {
      if (!source.empty()) kernels_told_.insert(hash);
    }
  }
  inquiry_.reset();
  steps_.erase(step);
  roster_.tell_all(wire::Release{step, settled.is_stored});
}

void Share::lose(uint32_t rank, const std::string& reason) {
  TapTable::Seat& seat = roster_.at(rank);
  seat.is_lost = has_lost_a_tap_ = true;
  station_.taps.dismiss(seat.tap, reason);
  // Memory that we can map outlives its tap; what was to come over the fabric does not.
  uint64_t end = seat.next_step;
  for (const auto& [index, step] : steps_) {
    if (!seat.memory && step.unpulled.contains(rank)) end = std::min(end, index);
  }
  leave(end, fmt::format("rank {} of '{}' is lost: {}", rank, stream(), reason), true);
  stand_in_for(rank);
}

void Share::lose_all(const std::string& reason) {
  for (const auto& [rank, seat] : roster_.seats()) {
    if (!seat.is_lost) lose(rank, reason);
  }
}

std::string Share::overdue() const {
  if (const auto absent = roster_.first_absent())
    return fmt::format("rank {} to open the stream", *absent);
  for (const auto& [rank, seat] : roster_.seats()) {
    if (seat.next_step <= oldest_) return fmt::format("rank {} to end step {}", rank, oldest_);
  }
  return "";
}

void Share::halt() {
  uint64_t end = roster_.first_absent() ? roster_.operator_schedule().first_step : UINT64_MAX;
  for (const auto& [rank, seat] : roster_.seats()) end = std::min(end, seat.next_step);
  end_reported_ = UINT64_MAX;
  leave(end, "");
}

void Share::leave(uint64_t end, const std::string& failure, bool lost_a_tap) {
  // Every tap's Close usually says the same, and stager 0 need hear it only once.
  if (end >= end_reported_ && failure.empty() && end_reported_ != UINT64_MAX) return;
  end_reported_ = std::min(end_reported_, end);
  note::Leave note{session(), end, {}, failure, lost_a_tap};
  for (auto step = steps_.lower_bound(end); step != steps_.end(); ++step)
    note.beyond[step->first] = step->second.timestep;
  station_.tell(0, std::move(note));
}

void Share::end(const note::End& end) {
  for (const auto& [rank, seat] : roster_.seats()) station_.taps.dismiss(seat.tap, end.reason);
  if (const auto absent = roster_.first_absent(); absent && (!steps_.empty() || end.is_cut_short)) {
    warn(fmt::format("rank {} never opened '{}', so none of its steps could be whole", *absent,
                     stream()));
  }
}

void Share::hurry(const note::Hurry& hurry) {
  station_.scheduler.hurry(session(), hurry.end);
  if (!hurry.is_final || !roster_.first_absent()) return;
  leave(roster_.operator_schedule().first_step, "");
}

}  // namespace jitstager::stager
