#include "stager/service/coordinator.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/wire/run/spill_owner.hpp"

namespace jitstager::stager {

void Coordinator::hear(uint32_t from, note::Note note) {
  if (const auto* join = std::get_if<note::Join>(&note)) joins_.push_back(*join);
  const auto with_session = [this](const auto* body, const auto& action) {
    if (body != nullptr && sessions_.contains(body->session))
      action(sessions_[body->session], *body);
  };
  with_session(std::get_if<note::StepCooked>(&note),
               [&](Session& session, const note::StepCooked& tallied) {
                 session.metadata_by_stager[tallied.metadata.summary.step][from] = tallied.metadata;
               });
  with_session(
      std::get_if<note::Answered>(&note),
      [](Session& session, const note::Answered& answered) { session.council->hear(answered); });
  with_session(std::get_if<note::Counted>(&note),
               [&](Session& session, const note::Counted& counted) {
                 hear(counted.session, session, from, counted);
               });
  with_session(std::get_if<note::Leave>(&note), [&](Session& session, const note::Leave& body) {
    leave(body.session, session, from, body);
  });
  with_session(std::get_if<note::Began>(&note),
               [](Session& session, const note::Began& began) { session.council->hear(began); });
  with_session(std::get_if<note::Hurry>(&note),
               [this](Session& /*session*/, const note::Hurry& hurry) {
                 station_.tell_all(note::Hurry{hurry.session, hurry.end, false, true});
               });
}

void Coordinator::open(const note::Join& join) {
  // A join that crossed the end of the session it was meant for is made again if it still matters.
  if (halting_ || session_of(join.stream) || join.last_session < last_ended_[join.stream]) return;
  const uint64_t next_step = run_state_.next_step(join.stream);
  const uint64_t after_stored = run_state_.after_last_stored(join.stream);
  std::optional<uint64_t> resume_step = join.resume_step;
  for (const Path& spill : run_state_.spill_directories()) {
    const auto first = resume_step ? std::nullopt : wire::SpillOwner::find(spill, join.stream);
    if (first >= after_stored) resume_step = first;
  }
  if (resume_step && !join.opens_alone && last_ended_[join.stream] == 0) {
    run_state_.reinstate_operators(join.stream);
    write_later([&run_state = run_state_] { run_state.sync(); });
  }
  KnownSimulation simulation = run_state_.describe_simulation(join.tap);
  // Taps let go of no step before it is settled, so they still have all from `resume_step` on.
  uint64_t first_step = resume_step ? std::max(*resume_step, after_stored) : next_step;
  uint64_t first_local_step = 0;
  if (join.opens_alone) {
    // Such taps take whatever numbers they are given, so they go on after their last recovered
    // step.
    if (!simulation.stored.empty()) first_local_step = simulation.stored.back().end;
    first_step = std::max(*resume_step + first_local_step, after_stored);
  } else if (join.resume_step) {
    first_local_step = join.local_step + (first_step - *join.resume_step);
  }
  Session& session =
      sessions_[++last_session_] = {.stream = join.stream,
                                    .ranks = join.ranks,
                                    .stagers = std::min(join.ranks, station_.group.size()),
                                    .first_step = first_step,
                                    .first_local_step = first_local_step,
                                    .next_step = first_step,
                                    .is_resumed = resume_step.has_value()};
  cut_off_.erase(join.stream);
  const bool is_new = !resume_step || (join.opens_alone && first_local_step == 0);
  if ((awaited_.erase(join.stream) > 0 || resume_step) && is_new)
    run_state_.expect_restart(join.stream, first_step);
  station_.subscriber_cache.note_settled(join.stream, first_step);
  send_orders(join.stream, 0, std::move(simulation));
  session.council = std::make_shared<FeatureCoordinator>(station_, run_state_, last_session_,
                                                         join.stream, wish_for(join.stream));
  session.council->open(first_step, session.is_resumed, is_new);
}

PlacementSetting& Coordinator::wish_for(const std::string& stream) {
  options_.try_emplace(
      "", PlacementSetting{station_.launch.taps.placement, station_.launch.max_overhead});
  return options_.try_emplace(stream, options_.at("")).first->second;
}

void Coordinator::adjust(const Adjustment& adjustment) {
  std::vector<std::string> streams = run_state_.streams_named(adjustment.stream);
  if (adjustment.stream.empty()) streams.emplace_back("");
  for (const std::string& stream : streams) {
    PlacementSetting& spare_request = wish_for(stream);
    spare_request = {adjustment.placement.value_or(spare_request.placement),
                     adjustment.max_overhead.value_or(spare_request.max_overhead)};
    if (const auto id = session_of(stream)) sessions_[*id].council->instruct(spare_request);
  }
}

std::optional<uint64_t> Coordinator::session_of(const std::string& stream) const {
  for (const auto& [id, session] : sessions_) {
    if (session.stream == stream) return id;
  }
  return std::nullopt;
}

uint64_t Coordinator::frontier(const std::string& stream) const {
  const std::optional<uint64_t> id = session_of(stream);
  if (!id) return run_state_.next_step(stream);
  const Session& session = sessions_.at(*id);
  return session.metadata_by_stager.empty() ? session.next_step
                                            : session.metadata_by_stager.rbegin()->first + 1;
}

uint32_t Coordinator::ranks_of(const std::string& stream) const {
  const std::optional<uint64_t> id = session_of(stream);
  return id ? sessions_.at(*id).ranks : 0;
}

void Coordinator::send_orders(const std::string& stream, uint64_t swap,
                              KnownSimulation simulation) {
  const std::optional<uint64_t> id = session_of(stream);
  if (!id) return;
  const Session& session = sessions_[*id];
  station_.tell_all(note::OperatorSchedule{*id, stream, session.ranks, session.first_step,
                                           run_state_.versions_from(stream, session.next_step),
                                           swap, session.is_resumed, session.first_local_step,
                                           std::move(simulation)});
}

void Coordinator::leave(uint64_t id, Session& session, uint32_t from, const note::Leave& leave) {
  session.end = std::min(session.end, leave.end);
  session.beyond.insert(leave.beyond.begin(), leave.beyond.end());
  if (halting_) session.left.insert(from);
  if (halting_) station_.tell(from, note::Hurry{id, UINT64_MAX, false, true});
  if (halting_ || leave.failure.empty() || !session.failure.empty()) return;
  station_.tell_all(note::Hurry{id, UINT64_MAX, true, true});
  session.failure = leave.failure;
  if (leave.lost_a_tap && station_.launch.waits_for_lost_taps) {
    warn(leave.failure + "; waiting for the stream to open again");
    awaited_.insert(session.stream);
  } else {
    print_error(leave.failure);
    run_state_.note_failure();
  }
}

void Coordinator::halt() {
  if (!std::exchange(halting_, true)) station_.tell_all(note::Halt{});
}

void Coordinator::advance() {
  if (!joins_held_) {
    for (const note::Join& join : std::exchange(joins_, {})) open(join);
  }
  for (auto entry = sessions_.begin(); entry != sessions_.end();) {
    auto& [id, session] = *entry;
    const bool has_heard_all = !halting_ || session.left.size() == station_.group.size();
    if (!session.storing && session.next_step >= session.end && has_heard_all) {
      close(id, session);
      entry = sessions_.erase(entry);
      continue;
    }
    reserve_early(id, session);
    const auto oldest = session.metadata_by_stager.find(session.next_step);
    if (!session.storing && session.next_step < session.end &&
        oldest != session.metadata_by_stager.end() && oldest->second.size() == session.stagers &&
        session.council->is_free()) {
      deliberate(id, session);
    }
    ++entry;
  }
}

// A session's council ends with it, and a session is not closed while it is storing, so the
// callbacks below may hold on to it.

void Coordinator::deliberate(uint64_t id, Session& session) {
  const auto request = std::make_shared<StoreRequest>();
  std::map<uint32_t, StepMetadata>& metadata_by_stager =
      session.metadata_by_stager[session.next_step];
  for (uint32_t stager = 0; stager <= station_.group.size(); ++stager) {
    request->first_rows.push_back(request->metadata.summary.records_out);
    if (!metadata_by_stager.contains(stager)) continue;
    stager == 0 ? void(request->metadata = metadata_by_stager[stager])
                : request->metadata.append(metadata_by_stager[stager]);
  }
  session.counts.erase(session.next_step);
  session.council->convene(
      request->metadata, version_for(session, session.next_step),
      [this, id, &session, request,
       began = posix::steady_time()](std::future<StepFeatures> result) {
        try {
          request->step_features = result.get();
          if (request->step_features.feature_set.is_own) {
            std::erase_if(session.metadata_by_stager[session.next_step],
                          [](const auto& entry) { return entry.second.is_only_summarised; });
            return;
          }
          request->metadata.timing.deliberated = posix::steady_time() - began;
          session.council->observe(request->metadata, session.stagers);
          store(id, session, std::move(*request));
        } catch (const std::exception& error) {
          fail(session, error.what());
        }
      });
}

wire::Version Coordinator::version_for(const Session& session, uint64_t step) const {
  return version_at(run_state_.versions_from(session.stream, step), step);
}

void Coordinator::hear(uint64_t id, Session& session, uint32_t from, const note::Counted& counted) {
  auto& counts = session.counts[counted.step];
  counts[from] = counted.metadata;
  if (counts.size() < session.stagers) return;
  size_t paced = 0;
  uint64_t rows = 0;
  for (const auto& [stager, metadata] : counts) {
    paced += metadata ? 1 : 0;
    rows += metadata ? metadata->summary.records_out : 0;
  }
  if (paced == counts.size() && rows > 0 && station_.launch.layout == Launch::Layout::steps &&
      station_.launch.storage.compression == files::Compression::none &&
      !station_.subscriber_cache.is_watched(session.stream) &&
      version_for(session, counted.step).op.transforms.empty()) {
    return;
  }
  if (paced > 0) station_.tell_all(note::Place{id, counted.step});
  session.counts.erase(counted.step);
}

void Coordinator::reserve_early(uint64_t id, Session& session) {
  const uint64_t step = session.next_step;
  if (session.storing || step >= session.end || !session.counts.contains(step) ||
      session.counts[step].size() < session.stagers) {
    return;
  }
  StepMetadata metadata;
  std::map<uint32_t, uint64_t> first_rows;
  for (const auto counts = session.counts.extract(step);
       const auto& [stager, count] : counts.mapped()) {
    first_rows[stager] = metadata.summary.records_out;
    stager == 0 ? void(metadata = *count) : metadata.append(*count);
  }
  if (!metadata.problem.empty()) return station_.tell_all(note::Place{id, step});
  session.storing = true;
  station_.storing.run(
      [&sink = station_.storer.sink(),
       output_step = OutputStep{{metadata.summary,
                                 metadata.info,
                                 {},
                                 metadata.schema,
                                 {},
                                 station_.launch.storage}}]() mutable {
        return sink.reserve(output_step, false);
      },
      [this, id, &session, step, first_rows](std::future<Reservation> reservation) {
        try {
          session.early = reservation.get();
          session.storing = false;
          // Our own writes must be queued before the job that stores the step can be.
          for (const auto& [stager, row] : first_rows) {
            const note::Place place{id, step, session.early, row};
            stager == 0 ? shares_.at(id)->place(place) : station_.tell(stager, place);
          }
        } catch (const std::exception& error) {
          fail(session, error.what());
        }
      });
}

void Coordinator::store(uint64_t id, Session& session, StoreRequest request) {
  session.storing = true;
  request.early = std::exchange(session.early, std::nullopt);
  request.is_watched = station_.subscriber_cache.is_watched(session.stream);
  const auto part = [&storer = station_.storer,
                     local_data = shares_.at(id)->hand_over(session.next_step),
                     request = std::move(request)](Communicator& communicator) {
    return storer.store(communicator, local_data, request);
  };
  station_.join_team(note::Store{id, session.next_step, ++station_.last_job}, part,
                     [this, id, &session](auto summaries) {
                       try {
                         const std::vector<files::StepSummary> stored = summaries.get();
                         for (const files::StepSummary& summary : stored) {
                           last_stored_[summary.stream] = summary;
                           station_.subscriber_cache.note_settled(summary.stream, summary.step + 1);
                         }
                         settle(id, session, !stored.empty());
                         if (station_.launch.keep_last > 0) trim(session.stream);
                       } catch (const std::exception& error) {
                         fail(session, error.what());
                       }
                     });
}

void Coordinator::trim(const std::string& stream) {
  station_.run_maintenance(++station_.last_job, {MaintenanceJob::Kind::trim, {{stream, {}}}},
                           [this](std::future<Json> trimmed) {
                             try {
                               trimmed.get();
                             } catch (const std::exception& error) {
                               if (!std::exchange(trim_failed_, true))
                                 warn(std::string("--keep-last: ") + error.what());
                             }
                           });
}

void Coordinator::settle(uint64_t id, Session& session, bool is_stored) {
  station_.tell_all(note::Settled{id, session.next_step, is_stored});
  session.metadata_by_stager.erase(session.next_step++);
  session.storing = false;
  station_.subscriber_cache.note_settled(session.stream, session.next_step);
}

void Coordinator::fail(Session& session, const std::string& cause) {
  session.failure =
      fmt::format("step {} of '{}' cannot be stored: {}", session.next_step, session.stream, cause);
  print_error(session.failure);
  run_state_.note_failure();
  session.end = session.next_step;
  session.storing = false;
}

void Coordinator::close(uint64_t id, const Session& session) {
  std::string reason =
      halting_ ? "the stagers were told to stop" : "another rank has closed the stream";
  if (!session.failure.empty()) reason = session.failure;
  last_ended_[session.stream] = id;
  if (halting_ || !session.failure.empty()) cut_off_.insert(session.stream);

  // Taps that still live will spill these steps, and a recovered step's file overrides its gap.
  std::map<uint64_t, int64_t> unstored(session.beyond.lower_bound(session.next_step),
                                       session.beyond.end());
  for (const auto& [step, metadata_by_stager] : session.metadata_by_stager) {
    if (!metadata_by_stager.empty())
      unstored[step] = metadata_by_stager.begin()->second.summary.timestep;
  }
  station_.tell_all(note::End{id, reason, !unstored.empty()});
  std::vector<files::Gap> gaps;
  gaps.reserve(unstored.size());
  for (const auto& [step, timestep] : unstored)
    gaps.push_back(
        {session.stream, step, timestep, "it was not whole when the stream ended: " + reason});
  write_later([&run_state = run_state_, gaps] { run_state.note_gaps(gaps); });
}

void Coordinator::write_later(std::function<void()> work) {
  station_.storing.run(std::move(work), [](std::future<void> journalled) {
    try {
      journalled.get();
    } catch (const std::exception& error) {
      print_error(error.what());
    }
  });
}

Json Coordinator::status() const {
  Json streams = Json::array();
  for (const std::string& stream : run_state_.streams()) {
    const std::optional<uint64_t> id = session_of(stream);
    const wire::History versions = run_state_.versions_from(stream, frontier(stream));
    Json entry = {{"stream", stream},
                  {"open", id.has_value()},
                  {"taps", ranks_of(stream)},
                  {"queued_steps", id ? sessions_.at(*id).metadata_by_stager.size() : 0},
                  {"operator", version_at(versions, frontier(stream)).number},
                  {"versions", versions},
                  {"plan", id ? sessions_.at(*id).council->explanation() : Json()}};
    // These describe the last stored step, and are null before the first.
    const auto stored = last_stored_.find(stream);
    const bool has_step = stored != last_stored_.end();
    const files::StepSummary last = has_step ? stored->second : files::StepSummary{};
    const Json figures = {
        {"step", last.step},
        {"timestep", last.timestep},
        {"records_in", last.records_in},
        {"records_out", last.records_out},
        {"kept_fraction", static_cast<double>(last.records_out) /
                              static_cast<double>(std::max<uint64_t>(last.records_in, 1))},
        {"placement", last.placement},
        {"transport", last.transport},
        {"parameters", last.parameters},
        {"features", last.features},
        {"features_step", last.features_step},
        {"mismatch", last.mismatch.empty() ? Json() : Json(last.mismatch)},
        {"untransformed", last.untransformed.empty() ? Json() : Json(last.untransformed)},
        {"time_to_data", last.timing.value_or(files::Timing{}).time_to_data}};
    for (const auto& [key, value] : figures.items()) entry[key] = has_step ? value : Json();
    streams.push_back(entry);
  }
  return {{"streams", streams},
          {"stagers", station_.group.size()},
          {"memory_in_use", station_.scheduler.memory_in_use()},
          {"peak_memory", station_.scheduler.peak_memory()}};
}

}  // namespace jitstager::stager
