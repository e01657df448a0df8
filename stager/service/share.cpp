#include "stager/service/share.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "smarttap/transport/memory_file.hpp"
#include "stager/service/pull.hpp"

namespace jitstager::stager {

Share::Share(Station& station, const note::Orders& orders)
    : station_(station),
      orders_(orders),
      first_rank_(wire::first_rank_of(station.cohort.rank(), orders.ranks, station.cohort.size())),
      seat_count_(
          wire::first_rank_of(station.cohort.rank() + 1, orders.ranks, station.cohort.size()) -
          first_rank_) {}

Share::~Share() {
  for (const auto& [index, step] : steps_) station_.memory_in_use -= step.memory;
}

bool Share::seat(TapId tap, const wire::Hello& hello) {
  if (hello.ranks != orders_.ranks || seats_.contains(hello.rank)) {
    const std::string reason =
        hello.ranks != orders_.ranks
            ? fmt::format("rank {} opened '{}' with {} ranks, but another did so with {}",
                          hello.rank, stream(), hello.ranks, orders_.ranks)
            : fmt::format("'{}' was opened twice as rank {}", stream(), hello.rank);
    warn(reason);
    station_.taps.dismiss(tap, reason);
    return false;
  }
  Seat& seat = seats_[hello.rank] = {.tap = tap, .next_step = orders_.first_step};
  if (station_.launch.taps.transport != wire::Transport::fabric) {
    seat.memory = transport::MemoryFile::open(hello.memory_path, hello.memory_name);
  }
  if (tuning_) station_.taps.send(tap, *tuning_);
  if (knowledge_) station_.taps.send(tap, wire::Brief{to_binary(knowledge_->briefing)});
  send_orders(seat);
  return true;
}

void Share::send_orders(const Seat& seat) {
  station_.taps.send(seat.tap, wire::Orders{orders_.first_step, orders_.versions, orders_.swap,
                                            seat.memory.has_value()});
}

void Share::hear(uint32_t rank, wire::Message message) {
  const Seat& seat = seats_.at(rank);
  if (auto* frame = std::get_if<wire::Frame>(&message)) {
    request(rank, std::move(*frame));
  } else if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    if (round_) round_->answer(fence->swap, rank, fence->step);
  } else if (const auto* request = std::get_if<wire::VetRequest>(&message)) {
    vet(seat.tap, *request);
  } else if (const auto* reply = std::get_if<wire::Reply>(&message)) {
    if (inquiry_) inquiry_->hear(rank, *reply);
  } else if (std::holds_alternative<wire::Close>(message)) {
    leave(seat.next_step, "");
  }
}

void Share::request(uint32_t rank, wire::Frame frame) {
  Seat& seat = seats_.at(rank);
  if (frame.step != seat.next_step || frame.rank != rank)
    return lose(rank, "it sent a step out of turn");
  ++seat.next_step;
  if (!frame.sections.empty()) {
    const wire::Section& last = frame.sections.back();
    wire::Layout& known = station_.layouts[stream()];
    auto attributes = frame.info.numeric_attribute_names();
    if (last.kind == wire::Section::Kind::raw_records && !last.schema.empty() &&
        (known.columns != last.schema || known.attributes != attributes)) {
      known = wire::packed_layout(last.schema, std::move(attributes));
    }
  }
  steps_[frame.step].timestep = frame.info.timestep;
  requested_.emplace(Key{frame.step, rank}, std::move(frame));
}

void Share::vet(TapId tap, const wire::VetRequest& request) {
  station_.layouts[stream()] = request.layout;
  Station& station = station_;
  station.vetting.run(
      [&station, plan = jit::plan_for(request.op, request.layout, request.variant)] {
        try {
          return station.kernels.compile(plan)->ok();
        } catch (const std::exception& error) {
          warn(error.what());
          return false;
        }
      },
      [&station, tap, ticket = request.ticket](std::future<bool> accepted) {
        station.taps.send(tap, wire::Verdict{ticket, accepted.get()});
      });
}

void Share::advance() {
  // The oldest step never waits for memory, so the budget cannot deadlock.
  while (!requested_.empty()) {
    const auto& [key, frame] = *requested_.begin();
    const uint64_t bytes = memory_for(frame, seats_.at(key.second).memory.has_value());
    if (key.first != steps_.begin()->first &&
        station_.memory_in_use + bytes > station_.launch.stager_memory)
      break;
    station_.memory_in_use += bytes;
    steps_[key.first].memory += bytes;
    pull(frame);
    requested_.erase(requested_.begin());
  }
  // During a swap it is not known which version a raw block needs.
  if (orders_.swap == 0) {
    for (const Arrival& arrival : std::exchange(pulled_, {})) start_cooking(arrival);
  }
  report_fence();
}

void Share::pull(const wire::Frame& frame) {
  const Seat& seat = seats_.at(frame.rank);
  const Key key{frame.step, frame.rank};
  auto arrive = while_alive(*this, [this, key, began = posix::wall_time()](wire::Block block) {
    reading_.erase(key);
    pulled_.push_back({std::move(block), began, posix::wall_time()});
  });
  reading_.insert(key);
  if (seat.memory) {
    arrive(map_block(frame, *seat.memory));
  } else {
    read_block(frame, station_.taps, seat.tap, arrive);
  }
}

features::KnowledgePointer Share::knowledge_for(uint64_t step) const {
  return knowledge_ && knowledge_->briefing.step == step ? knowledge_ : nullptr;
}

void Share::start_cooking(const Arrival& arrival) {
  const wire::Frame& frame = arrival.block.frame;
  const uint64_t step = frame.step;
  station_.cooking.run(
      [&station = station_, block = arrival.block, version = version_at(orders_.versions, step),
       known = knowledge_for(step)] {
        return cook(block, version, known, station.launch, station.kernels);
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
  if (!cooked) return (knowledge_for(frame.step) ? pulled_ : step.deferred).push_back(arrival);
  if (cooked->tally.is_surveyed) step.deferred.push_back(arrival);
  Tally& own = cooked->tally;
  own.summary.transport = seats_.at(frame.rank).memory ? "mapped" : "fabric";
  own.timing.queued = std::max(0.0, arrival.pull_began - own.began - own.timing.blocked);
  own.timing.pulled = arrival.pull_ended - arrival.pull_began;
  own.timing.processed = own.ready - arrival.pull_ended;
  step.cooked[frame.rank] = std::move(*cooked);
  if (step.cooked.size() < seat_count_) return;

  Tally tally = step.cooked.begin()->second.tally;
  for (auto block = std::next(step.cooked.begin()); block != step.cooked.end(); ++block) {
    tally.append(block->second.tally);
  }
  for (auto& [hash, source] : tally.kernels) {
    if (kernels_told_.contains(hash)) source.clear();
  }
  station_.tell(0, note::Tallied{orders_.session, std::move(tally)});
}

void Share::brief(const features::Briefing& briefing) {
  knowledge_ = std::make_shared<features::Knowledge>(briefing, knowledge_.get());
  // A step's own features come when every tap has sent its block.
  if (!briefing.is_own) {
    const wire::Brief message{to_binary(briefing)};
    for (const auto& [rank, seat] : seats_) station_.taps.send(seat.tap, message);
  }
  const auto step = steps_.find(briefing.step);
  if (step == steps_.end()) return;
  for (Arrival& arrival : std::exchange(step->second.deferred, {})) {
    step->second.cooked.erase(arrival.block.frame.rank);
    pulled_.push_back(std::move(arrival));
  }
}

void Share::ask(const note::Asked& asked) {
  inquiry_ = std::make_shared<Inquiry>(station_, asked);
  for (const auto& [rank, seat] : seats_) {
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
  for (const auto& [rank, seat] : seats_) station_.taps.send(seat.tap, tuning);
}

void Share::place(const note::Place& place) {
  std::vector<wire::Table> tables;
  for (auto& [rank, block] : steps_.at(place.reservation.step).cooked) {
    std::ranges::move(std::exchange(block.tables, {}), std::back_inserter(tables));
  }
  station_.storing.run(
      [&sink = *station_.sink, place, tables = std::move(tables)] {
        return sink.write(place.reservation, place.first_row, tables);
      },
      while_alive(*this, [this](std::future<std::vector<files::Piece>> pieces) {
        note::Written written{orders_.session};
        try {
          for (files::Piece& piece : pieces.get())
            station_.tell(0, note::Compressed{orders_.session, std::move(piece)});
        } catch (const std::exception& error) {
          written.failure = error.what();
        }
        const double cpu = posix::cpu_time();
        written.cpu = cpu - std::exchange(station_.cpu_reported, cpu);
        station_.tell(0, written);
      }));
}

void Share::settle(uint64_t step) {
  if (seat_count_ == 0) return;
  station_.memory_in_use -= steps_.at(step).memory;
  for (const auto& [rank, block] : steps_.at(step).cooked) {
    for (const auto& [hash, source] : block.tally.kernels) {
      if (!source.empty()) kernels_told_.insert(hash);
    }
  }
  inquiry_.reset();
  steps_.erase(step);
  for (const auto& [rank, seat] : seats_) station_.taps.send(seat.tap, wire::Release{step});
}

void Share::follow(const note::Orders& orders) {
  orders_ = orders;
  std::set<uint32_t> asked;
  uint64_t earliest = orders.first_step;
  for (const auto& [rank, seat] : seats_) {
    send_orders(seat);
    earliest = std::max(earliest, seat.next_step);
    asked.insert(rank);
  }
  round_.reset();
  if (orders.swap != 0)
    round_.emplace(orders.swap, asked, earliest, posix::steady_time() + station_.fence_timeout());
}

void Share::report_fence() {
  const auto state = round_ ? round_->state(posix::steady_time()) : SwapRound::State::waiting;
  if (state == SwapRound::State::waiting) return;
  station_.tell(0, note::Fenced{orders_.session, round_->id(), round_->first_step(),
                                state == SwapRound::State::agreed
                                    ? ""
                                    : fmt::format("rank {} of '{}' did not answer within {:g} s",
                                                  *round_->silent().begin(), stream(),
                                                  station_.fence_timeout())});
  round_.reset();
}

void Share::lose(uint32_t rank, const std::string& reason) {
  Seat& seat = seats_.at(rank);
  seat.is_lost = true;
  station_.taps.dismiss(seat.tap, reason);
  // Memory that we can map outlives its tap; what was to come over the fabric does not.
  uint64_t end = seat.next_step;
  for (const auto& [step, ignored] : steps_) {
    const Key key{step, rank};
    if (!seat.memory && (requested_.contains(key) || reading_.contains(key)))
      end = std::min(end, step);
  }
  leave(end, fmt::format("rank {} of '{}' is lost: {}", rank, stream(), reason));
  stand_in_for(rank);
}

void Share::halt() {
  uint64_t end = seats_.size() < seat_count_ ? orders_.first_step : UINT64_MAX;
  for (const auto& [rank, seat] : seats_) end = std::min(end, seat.next_step);
  end_reported_ = UINT64_MAX;
  leave(end, "");
}

void Share::leave(uint64_t end, const std::string& failure) {
  // Every tap's Close usually says the same, and stager 0 need hear it only once.
  if (end >= end_reported_ && failure.empty() && end_reported_ != UINT64_MAX) return;
  end_reported_ = std::min(end_reported_, end);
  note::Leave note{orders_.session, end, {}, failure};
  for (auto step = steps_.lower_bound(end); step != steps_.end(); ++step)
    note.beyond[step->first] = step->second.timestep;
  station_.tell(0, std::move(note));
}

void Share::end(const std::string& reason) {
  for (const auto& [rank, seat] : seats_) station_.taps.dismiss(seat.tap, reason);
  uint32_t absent = first_rank_;
  while (seats_.contains(absent)) ++absent;
  if (absent < first_rank_ + seat_count_ && has_steps()) {
    warn(fmt::format("rank {} never opened '{}', so none of its steps could be whole", absent,
                     stream()));
  }
}

}  // namespace jitstager::stager
