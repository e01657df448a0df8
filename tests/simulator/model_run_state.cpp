#include "tests/simulator/model_run_state.hpp"

namespace jitstager::simulator {

using stager::RecoveryPlanner;
using stager::SpilledStep;
using stager::StepMetadata;

StepMetadata metadata_of(const wire::Frame& frame, const wire::Version& version) {
  StepMetadata metadata{.summary = {.stream = frame.stream,
                                    .step = frame.step,
                                    .timestep = frame.info.timestep,
                                    .records_in = 1,
                                    .records_out = 1,
                                    .version = version.number,
                                    .placement = frame.version != 0 ? "tap" : "stager",
                                    .local_step = frame.local_step},
                        .rank = frame.rank,
                        .schema = {{.name = "x"}},
                        .checksums = std::vector<files::Checksum>(1),
                        .taps = {frame.tap}};
  if (frame.dropped) {
    metadata.problem = "a rank dropped its block";
    metadata.was_dropped_when_full = frame.remark == wire::dropped_when_full_remark;
  } else if (frame.version != 0 && frame.version != version.number) {
    metadata.problem = fmt::format("rank {} used operator {} for step {}, where the journal has {}",
                                   frame.rank, frame.version, frame.step, version.number);
  }
  if (!frame.summary.empty())
    metadata.feature_summary = from_binary(frame.summary).get<features::Summary>();
  return metadata;
}

ModelRunState::ModelRunState(Context context, const Process& process)
    : context_(context),
      disk_(context.disk),
      process_(process),
      operators_(launch_, [this](const std::string& /*stream*/, const wire::Version& version) {
        context_.world.trace(process_, "journals operator {} from step {}", version.number,
                             version.first_step);
        wire::add_version(disk_.versions, version);
      }) {
  if (disk_.launch_operator) launch_.operators[""] = *disk_.launch_operator;
  if (!disk_.versions.empty()) operators_.load({{stream_name, disk_.versions}});
  for (const auto& [id, taps] : disk_.simulations) index_.add_simulation(id, taps);
  for (const uint64_t step : disk_.gaps) index_.note_gap(stream_name, step);
  for (const auto& [step, file] : disk_.steps) {
    index_.note_origin(file.summary);
    index_.note_stored(stream_name, step);
  }
}

void ModelRunState::start(const wire::Operator& op) {
  recover(true);
  const stager::Launch previous = launch_;
  disk_.launch_operator = launch_.operators[""] = op;
  operators_.begin_launch(previous, [this](const std::string& /*stream*/) { return next_step(); });
}

void ModelRunState::add_version(const std::string& stream, const wire::Version& version) {
  context_.world.trace(process_, "books operator {} from step {}", version.number,
                       version.first_step);
  context_.checker.note_swap(version);
  if (!stream.empty()) disk_.versions.push_back(version);
  operators_.add(stream, version);
}

stager::SpillState ModelRunState::spill_state() const {
  return {.end = disk_.after_last_spill(), .live_first_step = disk_.live_first_step()};
}

stager::ResumePoint ModelRunState::open_stream(const wire::Hello& hello, bool is_first_session) {
  stager::ResumePoint start =
      index_.resume_point(hello, hello.resume_step ? stager::SpillState() : spill_state());
  if (start.is_resumed && !hello.opens_alone && is_first_session) operators_.reinstate(stream_name);
  context_.world.trace(process_, "resumes at step {}, which is the taps' step {}", start.first_step,
                       start.first_local_step);
  return start;
}

bool ModelRunState::validate(const StepMetadata& metadata) {
  if (const files::StepSummary& step = metadata.summary; !step.spilled_as)
    operators_.note_cooked(stream_name, step.step, step.timestep, step.version);
  if (metadata.problem.empty()) return true;
  context_.world.trace(process_, "refuses step {}: {}", metadata.summary.step, metadata.problem);

  note_gap(metadata.summary.step);
  for (const uint64_t tap : metadata.taps)
    context_.checker.note_given_up({tap, metadata.summary.local_step});
  return false;
}

void ModelRunState::commit(const StepMetadata& metadata, std::vector<CookedBlock> blocks) {
  StepFile file{metadata.summary, std::move(blocks)};
  files::StepSummary& summary = file.summary;
  context_.world.trace(process_, "stores the taps' step {} as step {}, with operator {}",
                       summary.local_step, summary.step, summary.version);
  context_.checker.check_commit(file);
  summary.simulation = stager::simulation_id(metadata.taps);
  if (disk_.simulations.try_emplace(summary.simulation, metadata.taps).second)
    index_.add_simulation(summary.simulation, metadata.taps);
  index_.note_origin(summary);
  index_.note_stored(stream_name, summary.step);
  disk_.steps[summary.step] = file;
}

void ModelRunState::note_gap(uint64_t step) {
  if (disk_.gaps.insert(step).second) context_.world.trace(process_, "journals gap {}", step);
  index_.note_gap(stream_name, step);
}

void ModelRunState::recover(bool stops_at_a_hole, uint64_t end) {
  for (const uint64_t step : std::exchange(disk_.lost_steps, {})) {
    if (!disk_.steps.contains(step)) note_gap(step);
  }
  std::vector<stager::SpilledBlock> blocks;
  for (const auto& [id, frame] : disk_.spills) {
    if (frame.step >= end) continue;
    blocks.push_back({.rank = frame.rank,
                      .ranks = frame.ranks,
                      .step = frame.step,
                      .tap = frame.tap,
                      .local_step = frame.local_step,
                      .timestep = frame.info.timestep,
                      .began = frame.began});
  }
  std::set<uint64_t> live_taps;
  for (const auto& [tap, first_step] : disk_.spill_owners) live_taps.insert(tap);
  RecoveryPlanner planner(index_.after_last_stored(stream_name), live_taps, stops_at_a_hole, end);
  const std::vector<SpilledStep> steps =
      sort_into_steps(blocks, std::bind_front(&stager::StepIndex::simulation_of, &index_));
  std::vector<const SpilledStep*> displaced;
  for (const SpilledStep& step : steps) {
    const bool is_stored = index_.stored_as(step.first().tap, step.first().local_step).has_value();
    const auto [choice, holes] = planner.decide(step, is_stored, disk_.steps.contains(step.step));
    for (uint64_t hole = holes.first; hole < holes.end; ++hole) note_gap(hole);
    switch (choice) {
      case RecoveryPlanner::Choice::remove_files: remove_files(step); break;
      case RecoveryPlanner::Choice::recover: recover_step(step, step.step); break;
      case RecoveryPlanner::Choice::renumber: displaced.push_back(&step); break;
      case RecoveryPlanner::Choice::leave: break;
    }
  }
  std::ranges::sort(displaced, {}, [](const SpilledStep* step) {
    return std::pair(step->simulation, step->first().local_step);
  });
  for (const SpilledStep* step : displaced) recover_step(*step, index_.next_step(stream_name, {}));
}

void ModelRunState::recover_step(const SpilledStep& step, uint64_t number) {
  if (!step.is_whole()) return note_gap(step.step);
  wire::History history = operators_.of(stream_name);
  if (number == step.step) begin_awaited(history, step.step, step.first().timestep);
  const wire::Version& planned = version_at(history, step.step);
  wire::Version version = planned;
  std::vector<wire::Frame> frames;
  for (const auto& [rank, block] : step.blocks) {
    wire::Frame& frame = frames.emplace_back(disk_.spills.at({block.tap, block.local_step}));
    frame.step = step.step;
    const auto used = std::ranges::find(history, frame.version, &wire::Version::number);
    if (frame.version != 0 && used != history.end()) version = *used;
  }
  StepMetadata metadata = metadata_of(frames[0], version);
  std::vector<CookedBlock> blocks;
  for (const wire::Frame& frame : frames) {
    // A version that was booked by timestep gets its first step in the journal from the first
    // simulation whose step at that timestep is stored. That may be a later one than this.
    const bool began_early =
        version.first_step > step.step && context_.checker.was_booked_for(frame);
    if (number == step.step && !began_early) context_.checker.check_operator(frame, planned.number);
    if (frame.version != 0 && frame.version != version.number) context_.checker.note_refused_step();
    if (!blocks.empty()) metadata.append(metadata_of(frame, version));
    blocks.push_back(
        {{frame.tap, frame.local_step}, frame.version != 0 ? frame.version : version.number});
  }
  if (number != step.step)
    metadata.summary.spilled_as = std::exchange(metadata.summary.step, number);
  if (version.number != planned.number) context_.checker.note_old_operator(number);
  if (validate(metadata)) commit(metadata, std::move(blocks));
  if (metadata.problem.empty() || metadata.was_dropped_when_full) remove_files(step);
}

void ModelRunState::remove_files(const SpilledStep& step) {
  for (const auto& [rank, block] : step.blocks) disk_.spills.erase({block.tap, block.local_step});
}

}  // namespace jitstager::simulator
