// The planners, against a made-up run whose costs the test sets.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "specializer/kernel_planner.hpp"
#include "specializer/placement_planner.hpp"

namespace jitstager::tests {
namespace {

using wire::Placement;
using wire::Strategy;

/// 200 MB a step, which takes 50 ms to copy and 200 ms to pull.
struct World {
  double kernel = 0.01;
  double kept = 0.01;
  double interval = 1;
  double stall_at_stager = 0;

  specializer::Observation step(Placement placement, double noise = 1) const {
    const bool at_tap = placement == Placement::tap;
    return {.version = 1,
            .cooked_at = placement,
            .records_in = 3'000'000,
            .records_out = static_cast<uint64_t>(3e6 * kept),
            .raw_bytes = 2e8,
            .cooked_bytes = 2e8 * kept,
            .kernel_cost = {.kernel_seconds = at_tap ? kernel * noise : 0,
                            .copy_seconds = at_tap ? 0 : 0.05 * noise,
                            .stalled = at_tap ? 0 : stall_at_stager,
                            .compile_seconds = 0.15,
                            .mixed_tiles = static_cast<uint64_t>(
                                3e6 / 16 * (1 - std::pow(kept, 16) - std::pow(1 - kept, 16)))},
            .block_records = 3'000'000,
            .interval = interval,
            .cook_seconds = at_tap ? 0 : kernel * noise,
            .pull_seconds = at_tap ? 0.2 * kept : 0.2};
  }
};

/// Returns how often the planner moved the operator.
int run(specializer::PlacementPlanner& planner, const World& world, int steps) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> noise(0.7, 1.4);
  int moves = 0;
  for (int step = 0; step < steps; ++step) {
    const Placement before = planner.placement();
    planner.observe(world.step(before, noise(random)));
    moves += planner.placement() != before ? 1 : 0;
  }
  return moves;
}

specializer::PlacementPlanner automatic(double max_overhead = 0.05) {
  specializer::PlacementPlanner planner;
  planner.instruct(Placement::automatic, max_overhead);
  return planner;
}

TEST(PlacementPlanner, FollowsTheSnippetsCostThereAndBack) {
  auto planner = automatic();
  EXPECT_EQ(run(planner, {}, 100), 0);
  EXPECT_EQ(run(planner, {.kernel = 0.5, .kept = 1}, 100), 1);
  EXPECT_EQ(planner.placement(), Placement::stager);
  EXPECT_THAT(planner.reason(), ::testing::HasSubstr("--max-overhead 5% allows 50 ms"));
  EXPECT_EQ(run(planner, {}, 100), 1);
  EXPECT_EQ(planner.placement(), Placement::tap);
}

TEST(PlacementPlanner, PrefersSoonerDataWhileTheOverheadAllowsIt) {
  auto generous = automatic(0.5);
  auto strict = automatic(0.1);
  run(generous, {.kernel = 0.2}, 100);
  run(strict, {.kernel = 0.2}, 100);
  EXPECT_EQ(generous.placement(), Placement::tap);
  EXPECT_EQ(strict.placement(), Placement::stager);
}

TEST(PlacementPlanner, LeavesStagersThatCannotKeepUpAndStaysAway) {
  auto planner = automatic();
  EXPECT_EQ(run(planner, {.kernel = 0.5, .kept = 1, .stall_at_stager = 5}, 1000), 2);
  EXPECT_EQ(planner.placement(), Placement::tap);
}

TEST(PlacementPlanner, DoesNotFlapAtAnyBreakEvenPoint) {
  for (int milliseconds = 20; milliseconds < 100; milliseconds += 5) {
    auto planner = automatic();
    EXPECT_LE(run(planner, {.kernel = milliseconds / 1000.0, .kept = 1}, 5000), 4) << milliseconds;
  }
}

TEST(PlacementPlanner, ObeysAFixedPlacement) {
  auto planner = automatic();
  planner.instruct(Placement::stager, 0.05);
  EXPECT_EQ(run(planner, {}, 100), 0);
  EXPECT_EQ(planner.placement(), Placement::stager);
}

/// `cut` stays at its value, and `top` differs in every step.
void run(specializer::KernelPlanner& planner, const World& world, int steps, double variant_cost,
         uint64_t cut = 1) {
  for (int step = 0; step < steps; ++step) {
    specializer::Observation observed = world.step(Placement::tap);
    observed.kernel_cost.arguments = {{"cut", cut}, {"top", step}};
    if (std::ranges::includes(observed.kernel_cost.arguments, planner.variant().folded))
      observed.kernel_cost.variant = planner.variant();
    if (observed.kernel_cost.variant != wire::Variant{})
      observed.kernel_cost.kernel_seconds *= variant_cost;
    planner.observe(observed);
  }
}

TEST(KernelPlanner, SpecializesAQuickKernelOnlyOnceThatHasPaid) {
  specializer::KernelPlanner planner(Strategy::fused, true);
  run(planner, {.kernel = 1e-4}, 10000, 0.8);
  EXPECT_EQ(planner.compilations(), 0);
  run(planner, {.kernel = 1e-4}, 10000, 0.8);
  EXPECT_EQ(planner.compilations(), 1);
}

TEST(KernelPlanner, StagesTestsAtOnceAndFollowsTheData) {
  specializer::KernelPlanner planner(Strategy::fused, false);
  const auto stages_after = [&planner](double slab, double energy) {
    specializer::Observation step = World().step(Placement::tap);
    step.kernel_cost.variant = planner.variant();
    step.kernel_cost.tests = {
        {"maths", 30e-9, 0.5}, {"slab", 1e-9, slab}, {"energy", 10e-9, energy}};
    planner.observe(step);
    return planner.variant().stages;
  };
  using Stages = std::vector<uint32_t>;
  EXPECT_EQ(stages_after(0.02, 1), (Stages{2, 1, 4}));
  EXPECT_EQ(stages_after(0.03, 0.9), (Stages{2, 1, 4}));
  EXPECT_EQ(stages_after(1, 0.01), (Stages{4, 3}));
  EXPECT_EQ(planner.compilations(), 2);
}

TEST(KernelPlanner, CompilesWithinTwoStepsAndThenStops) {
  specializer::KernelPlanner planner(Strategy::fused, true);
  run(planner, {}, 2, 0.8);
  EXPECT_EQ(planner.compilations(), 1);
  run(planner, {}, 5000, 0.8);
  EXPECT_EQ(planner.compilations(), 1);
  EXPECT_EQ(planner.variant(), (wire::Variant{Strategy::sparse, {{"cut", 1}}}));
  run(planner, {}, 1, 0.8, 2);
  EXPECT_EQ(planner.variant(), wire::Variant{});
}

TEST(KernelPlanner, DropsASlowerVariantForGood) {
  specializer::KernelPlanner planner(Strategy::fused, true);
  run(planner, {}, 5000, 1.3);
  EXPECT_EQ(planner.compilations(), 1);
  EXPECT_EQ(planner.variant(), wire::Variant{});
}

TEST(KernelPlanner, ChoosesTheStrategyFromSelectivityAndClusteringUnlessItIsFixed) {
  const auto choice = [](bool may_change, double kept, uint64_t mixed_tiles) {
    specializer::KernelPlanner planner(Strategy::fused, may_change);
    specializer::Observation step = World{.kernel = 2, .kept = kept}.step(Placement::tap);
    step.kernel_cost.mixed_tiles = mixed_tiles;
    planner.observe(step);
    return planner.variant().strategy;
  };
  EXPECT_EQ(choice(true, 0.02, 50000), Strategy::sparse);
  EXPECT_EQ(choice(true, 0.1, 150000), Strategy::fused);
  EXPECT_EQ(choice(true, 0.6, 187000), Strategy::dense);
  EXPECT_EQ(choice(true, 0.1, 100), Strategy::clustered);
  EXPECT_EQ(choice(false, 0.1, 100), Strategy::fused);
}

}  // namespace
}  // namespace jitstager::tests
