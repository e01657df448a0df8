#include "tests/simulator/scenario.hpp"

#include <algorithm>
#include <array>

namespace jitstager::simulator {
namespace {

constexpr std::array incident_names = {"swap",
                                       "kill a stager",
                                       "stop the stagers",
                                       "freeze a stager",
                                       "delay a stager",
                                       "kill a tap",
                                       "freeze a tap",
                                       "delay a tap",
                                       "break a connection",
                                       "stall a rank",
                                       "restart a simulation",
                                       "start a second writer",
                                       "fill the disk",
                                       "hang the disk",
                                       "recover",
                                       "start the stagers late"};

stager::Launch draw_launch(Random& random) {
  using Layer = stager::LayerChoice::Kind;
  using wire::WhenFull;
  stager::Launch launch;
  launch.taps.timeout = random.pick({2, 4});
  launch.taps.placement = random.chance(0.8) ? wire::Placement::tap : wire::Placement::stager;
  launch.taps.when_full = random.pick(
      {WhenFull::wait, WhenFull::wait, WhenFull::wait, WhenFull::spill, WhenFull::drop});
  launch.taps.same_step = random.chance(0.3);
  launch.launcher_pid = random.chance(0.3) ? 1 : 0;
  launch.waits_for_lost_taps = random.chance(0.6);
  if (random.chance(0.2)) launch.stager_memory = 64;
  if (random.chance(0.2)) launch.schedule.layers.push_back({.kind = Layer::rate, .number = 2});
  if (random.chance(0.2))
    launch.schedule.layers.push_back({.kind = Layer::in_order, .key = "rank"});
  return launch;
}

}  // namespace

std::string_view name_of(Incident::Kind kind) {
  return incident_names.at(static_cast<size_t>(kind));
}

Scenario Scenario::draw(Random& random) {
  Scenario drawn{.launch = draw_launch(random)};
  const double timeout = drawn.timeout();
  // Small runs are quick, and most faults need only a few processes to show.
  drawn.stagers = random.whole(1, random.pick({2, 4, 8}));
  drawn.ranks = random.whole(1, random.chance(0.05) ? 64 : random.pick({2, 4, 12}));
  drawn.steps = random.whole(1, drawn.ranks <= 4 && random.chance(0.4) ? 40 : 14);
  drawn.buffers = random.whole(1, 4);
  drawn.step_seconds = timeout * random.pick({0.01, 0.1, 0.3});
  drawn.work_seconds = timeout * random.pick({0.001, 0.02});
  drawn.latency = timeout * random.pick({0.0001, 0.003, 0.02});
  drawn.mapped_share = random.pick({0.0, 0.5, 1.0});
  drawn.has_features = random.chance(0.5);
  drawn.remembers = drawn.has_features && random.chance(0.4);
  drawn.quantile_rounds = drawn.has_features ? random.whole(0, 2) : 0;
  if (random.chance(0.3)) drawn.before = random.whole(0, 6);
  for (uint32_t step = 0; drawn.before && step < drawn.steps; ++step) {
    if (random.chance(0.15)) drawn.firing_steps.insert(step);
  }
  drawn.notices_deaths = random.chance(0.6);
  drawn.restarts_stagers = random.chance(0.8);

  const double length =
      drawn.steps * (drawn.step_seconds + 2 * drawn.work_seconds + 3 * drawn.latency);
  const auto add = [&](Incident::Kind kind) {
    const double time = random.between(0, length + random.pick({0.0, 0.0, 2 * timeout}));
    drawn.incidents.push_back({kind, time, timeout * random.between(0, random.pick({1, 2, 5}))});
  };
  for (uint32_t swaps = random.whole(0, 3); swaps > 0; --swaps) add(Incident::Kind::swap);
  for (uint32_t faults = random.whole(0, 6); faults > 0; --faults)
    add(static_cast<Incident::Kind>(random.whole(1, incident_names.size() - 1)));
  // These two reach the most code, so they come more often.
  if (drawn.has_faults() && random.chance(0.3)) add(Incident::Kind::second_writer);
  if (drawn.has_faults() && random.chance(0.3)) add(Incident::Kind::kill_stager);
  return drawn;
}

wire::Operator Scenario::first_operator() const {
  wire::Operator op;
  if (before) op.selection["before"] = std::to_string(*before);
  return op;
}

bool Scenario::is_quiet(uint64_t local_step) const {
  const auto next = firing_steps.lower_bound(local_step);
  return before && (next == firing_steps.end() || *next > local_step + *before);
}

bool Scenario::has(Incident::Kind kind) const {
  return std::ranges::count(incidents, kind, &Incident::kind) > 0;
}

bool Scenario::has_faults() const {
  return std::ranges::any_of(incidents,
                             [](const Incident& one) { return one.kind != Incident::Kind::swap; });
}

std::string Scenario::describe() const {
  return fmt::format(
      "{} stagers, {} ranks, {} steps, {} buffers, timeout {} s, features {}, quantile rounds {}, "
      "remembers {}, same step {}, before {}, launcher {}, waits for lost taps {}",
      stagers, ranks, steps, buffers, timeout(), has_features, quantile_rounds, remembers,
      launch.taps.same_step, before ? std::to_string(*before) : "none", launch.launcher_pid != 0,
      launch.waits_for_lost_taps);
}

}  // namespace jitstager::simulator
