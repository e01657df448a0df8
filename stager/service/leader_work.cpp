#include "stager/service/leader_work.hpp"

#include "formats/posix/console.hpp"
#include "stager/run/recover.hpp"

namespace jitstager::stager {
namespace {

void advance_reduction(FeatureReduction& reduction, const features::RangeCountsList& counts,
                       event::FeaturesReduced& result) {
  result.queries = reduction.advance(counts);
  if (result.queries.empty()) result.features = reduction.step_features();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

void LeaderWork::write_later(std::function<void()> work) {
  workers_.storing.run(std::move(work), [](std::future<void> written) {
    exit_status_of([&written] {
      written.get();
      return 0;
    });
  });
}

void LeaderWork::run(const action::FindResumePoint& find) {
  const std::string& stream = find.hello.stream;
  const ResumePoint start =
      run_state_.open_stream(find.hello, find.is_first_session, find.is_awaited);
  if (start.is_resumed) write_later([&run_state = run_state_] { run_state.sync(); });
  workers_.events.emplace_back(event::ResumePointFound{
      stream, find.hello.ranks, start, versions_from(run_state_.history(stream), start.first_step),
      start.is_restart && run_state_.awaits_rewind(stream, start.first_step)});
}

void LeaderWork::run(const action::RecallFeatures& recall) {
  workers_.run(
      workers_.storing, event::FeaturesRecalled{recall.session},
      [&run_state = run_state_, &kernels = kernels_, recall](event::FeaturesRecalled& result) {
        if (recall.recovers)
          recover(run_state, kernels, {.stream = recall.stream, .end = recall.step});
        if (recall.rewind_to) run_state.rewind(recall.stream, recall.step, *recall.rewind_to);
        result.features = run_state.recall(recall.stream, recall.step);
      });
}

void LeaderWork::run(const action::ReduceFeatures& reduce) {
  const auto reduction = std::make_shared<FeatureReduction>(reduce.step->metadata, reduce.version,
                                                            reduce.used, launch_, kernels_);
  if (reduction->is_slow()) {
    reductions_[reduce.session] = reduction;
    return run(action::RefineFeatures{reduce.session});
  }
  // A step without features need not wait for another thread to wake.
  workers_.events.emplace_back(
      event::FeaturesReduced{reduce.session, {}, reduction->step_features()});
}

void LeaderWork::run(const action::RefineFeatures& refine) {
  workers_.run(
      workers_.reducing, event::FeaturesReduced{refine.session},
      [reduction = reductions_.at(refine.session), counts = refine.counts](
          event::FeaturesReduced& result) { advance_reduction(*reduction, counts, result); });
}

void LeaderWork::run(const action::Reserve& reserve) {
  const StepMetadata& rows = reserve.rows;
  if (subscribers_.is_watched(rows.summary.stream)) {
    workers_.events.emplace_back(event::Reserved{reserve.session});
    return;
  }
  workers_.run(
      workers_.storing, event::Reserved{reserve.session},
      [&sink = sink_,
       step = OutputStep{{rows.summary, rows.info, {}, rows.schema, {}, launch_.storage}}](
          event::Reserved& result) mutable { result.reservation = sink.reserve(step, false); });
}

void LeaderWork::run(const action::CloseSession& close) {
  reductions_.erase(close.session);
  write_later([&run_state = run_state_, gaps = close.gaps] { run_state.note_gaps(gaps); });
}

void LeaderWork::run(const action::VetChange& vet) {
  workers_.run(
      workers_.vetting, event::ChangeVetted{},
      [&launch = launch_, &run_state = run_state_, &kernels = kernels_, vet = vet,
       shapes = blocks_.shapes()](event::ChangeVetted& result) mutable {
        std::vector<std::string> names = run_state.streams_named(vet.change.stream);
        if (names.empty()) names = {""};
        std::vector<StreamState> streams;
        for (const std::string& name : names) {
          const StreamShape& shape = shapes[name];
          const uint32_t ranks = vet.ranks[name];
          streams.push_back(
              {name, run_state.history(name),
               std::max(vet.next_steps[name], ranks > 0 ? 0 : run_state.next_step(name)), ranks,
               shape.layout.columns.empty() ? std::nullopt : std::optional(shape.layout),
               shape.arrays, shape.info});
        }
        result.proposal = propose(vet.change, streams, launch.taps.strategy, kernels);
      });
}

void LeaderWork::run(const action::BookChange& book) {
  workers_.run(workers_.journalling, event::ChangeBooked{},
               [&run_state = run_state_, book](event::ChangeBooked& result) {
                 const Booking planned =
                     run_state.plan_change(book.versions, book.fences, book.at_step);
                 result.booking.warnings = planned.warnings;
                 for (const auto& [stream, version] : planned.versions) {
                   run_state.add_version(stream, version);
                   result.booking.versions[stream] = version;
                 }
               });
}

void LeaderWork::run(const action::CloseRun& close) {
  if (close.has_failed) run_state_.note_failure();
  run_state_.directory().remove_contact();
  workers_.events.emplace_back(event::RunClosed{run_state_.exit_status()});
}

void LeaderWork::note_stored(const files::StepSummary& summary) {
  last_stored_[summary.stream] = summary;
  subscribers_.note_settled(summary.stream, summary.step + 1);
}

Json LeaderWork::describe_streams(const StagerProtocol& protocol) {
  Json streams = Json::array();
  for (const std::string& stream : run_state_.streams()) {
    const auto found = protocol.leader().sessions().find(stream);
    const LeaderSession* session =
        found != protocol.leader().sessions().end() ? &found->second : nullptr;
    const uint64_t frontier =
        session != nullptr ? session->frontier() : run_state_.next_step(stream);
    const wire::History versions = versions_from(run_state_.history(stream), frontier);
    Json entry = {{"stream", stream},
                  {"open", false},
                  {"taps", 0},
                  {"queued_steps", 0},
                  {"operator", version_at(versions, frontier).number},
                  {"versions", versions},
                  {"asked_to_stop", session != nullptr && session->is_asked_to_stop()},
                  {"plan", nullptr},
                  {"phase", nullptr},
                  {"waiting_for", nullptr}};
    if (session != nullptr) {
      const StepState oldest = protocol.oldest_step(session->id());
      entry.update({{"open", true},
                    {"taps", session->ranks()},
                    {"queued_steps", session->queued_steps()},
                    {"plan", session->features().explanation()},
                    {"phase", name_of(oldest.phase)},
                    {"waiting_for", text_or_null(oldest.waiting_for)}});
    }
    // These describe the last stored step, and are null before the first.
    const bool has_step = last_stored_.contains(stream);
    const files::StepSummary last = has_step ? last_stored_[stream] : files::StepSummary{};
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
        {"series", as_object(last.series)},
        {"features", last.features},
        {"features_step", last.features_step},
        {"mismatch", text_or_null(last.mismatch)},
        {"untransformed", text_or_null(last.untransformed)},
        {"time_to_data", last.timing.value_or(files::Timing{}).time_to_data}};
    for (const auto& [key, value] : figures.items()) entry[key] = has_step ? value : Json();
    streams.push_back(entry);
  }
  return streams;
}

}  // namespace jitstager::stager
