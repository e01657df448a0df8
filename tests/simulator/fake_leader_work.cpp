// The work that only stager 0's FakeService does, in place of leader_work.cpp.
#include "formats/posix/error.hpp"
#include "tests/simulator/job.hpp"
#include "tests/simulator/model_snippet.hpp"

namespace jitstager::simulator {

void FakeService::run(const action::FindResumePoint& find) {
  ModelRunState& run_state = job_.run_state();
  const stager::ResumePoint start = run_state.open_stream(find.hello, find.is_first_session);
  events_.emplace_back(event::ResumePointFound{
      .stream = stream_name,
      .ranks = find.hello.ranks,
      .start = start,
      .versions = versions_from(run_state.operators().of(stream_name), start.first_step)});
}

void FakeService::run(const action::RecallFeatures& recall) {
  queue_for_storing([this, recall] {
    write([this, recall] {
      event::FeaturesRecalled result{.session = recall.session, .features = {.step = recall.step}};
      if (recall.recovers && context_.is_disk_full()) {
        result.failure = "the disk is full";
      } else if (recall.recovers) {
        job_.run_state().recover(false, recall.step);
      }
      finish_storing(result);
    });
  });
}

void FakeService::run(const action::ReduceFeatures& order) {
  const Scenario& scenario = context_.scenario;
  const stager::StepMetadata& metadata = order.step->metadata;
  const features::FeatureSet& used = order.used->feature_set;
  const bool searches =
      metadata.problem.empty() && (scenario.remembers ? used.has_only_checked_ids : !used.is_own);
  reductions_[order.session] = {order.step, order.used, searches ? scenario.quantile_rounds : 0};
  if (scenario.has_features) return work([this, next = reduce(order.session)] { handle(next); });
  events_.emplace_back(reduce(order.session));
}

void FakeService::run(const action::RefineFeatures& refine) {
  const files::StepSummary& step = reductions_.at(refine.session).step->metadata.summary;
  const uint64_t counted = refine.counts.empty() ? 0 : refine.counts[0].below.count;
  if (counted != step.records_in)
    fail("a quantile of step {} counts {} values of {}", step.step, counted, step.records_in);
  work([this, next = reduce(refine.session)] { handle(next); });
}

event::FeaturesReduced FakeService::reduce(uint64_t session) {
  Reduction& reduction = reductions_.at(session);
  if (reduction.rounds_left > 0) {
    --reduction.rounds_left;
    return {.session = session, .queries = features::RangeQueries(1)};
  }
  const stager::StepMetadata& metadata = reduction.step->metadata;
  const bool is_own = metadata.is_only_summarised;
  const uint64_t step = metadata.summary.step + (is_own ? 0 : 1);
  const Scenario& scenario = context_.scenario;
  const bool fires = scenario.firing_steps.contains(metadata.summary.local_step);
  features::FeatureSet next{.step = step, .is_own = is_own};
  if (scenario.remembers) carry_remembered(metadata, reduction.used->feature_set, next);
  return {.session = session,
          .features = {.feature_set = std::move(next),
                       .trigger = {fires, scenario.before && !fires && metadata.problem.empty(),
                                   scenario.before.value_or(0)}}};
}

void FakeService::run(const action::Reserve& reserve) {
  queue_for_storing([this, session = reserve.session] {
    write([this, session] {
      finish_storing(event::Reserved{session, stager::Reservation{},
                                     context_.is_disk_full() ? "the disk is full" : ""});
    });
  });
}

void FakeService::run(const action::CloseSession& close) {
  reductions_.erase(close.session);
  queue_for_storing([this, gaps = close.gaps] {
    write([this, gaps] {
      for (const files::Gap& gap : gaps) {
        if (!context_.is_disk_full()) job_.run_state().note_gap(gap.step);
      }
      finish_storing();
    });
  });
}

void FakeService::run(const action::VetChange& vet) {
  stager::OperatorHistory& operators = job_.run_state().operators();
  const std::string stream = operators.contains(stream_name) ? stream_name : "";
  event::ChangeVetted vetted;
  vetted.proposal.versions[stream] = {.number = next_number(operators.of(stream)),
                                      .op = context_.scenario.first_operator(),
                                      .awaited_timestep = vet.change.at_timestep};
  work([this, vetted] { handle(vetted); });
}

void FakeService::run(const action::BookChange& book) {
  write([this, book] {
    ModelRunState& run_state = job_.run_state();
    const auto earliest = [&](const std::string& stream) {
      if (book.fences.contains(stream)) return book.fences.at(stream);
      return stream.empty() ? 0 : run_state.next_step();
    };
    event::ChangeBooked booked;
    try {
      if (context_.is_disk_full()) throw Error("the disk is full");
      booked.booking = run_state.operators().plan(book.versions, book.at_step, earliest);
    } catch (const Error& error) {
      booked.refusal = {error.what()};
    }
    for (const auto& [stream, version] : booked.booking.versions)
      run_state.add_version(stream, version);
    // The journal is synced before the taps hear of the version.
    write([this, booked] { handle(booked); });
  });
}

void FakeService::run(const action::CloseRun& /*close*/) {
  context_.disk.contact = nullptr;
  events_.emplace_back(event::RunClosed{});
}

}  // namespace jitstager::simulator
