// The scheduler on a simulated clock, with a link that pulls share.
#include "stager/scheduler/scheduler.hpp"

#include <list>
#include <random>

#include "apps/cli/values.hpp"
#include "smarttap/phase_predictor.hpp"
#include "stager/run/proposal.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using stager::Grant;

constexpr uint64_t megabyte = 1'000'000;
constexpr double tick = 0.001;

/// One stager with one stream, whose steps are stored as soon as they have landed.
class World {
 public:
  struct Pull {
    Grant grant;
    double began;
    double left;
    double ended = 0;
  };

  World(const Words& layers, uint32_t ranks, uint64_t budget = 1000 * megabyte,
        stager::KernelCache* kernels = nullptr)
      : scheduler(budget), ranks_(ranks) {
    const stager::Schedule schedule{apps::parse_layers(layers), 2};
    scheduler.set_stack(kernels != nullptr ? make_stack(schedule, *kernels)
                                           : stager::Stack(schedule, nullptr));
    scheduler.open(1, 0, 0, ranks);
  }

  void submit(uint64_t step, uint32_t rank, uint64_t bytes, double key = 0) {
    scheduler.submit(1, {step, rank, ranks_, 0, {{"key", key}}, bytes, bytes, now});
  }
  void submit_step(uint64_t step, uint64_t bytes) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) submit(step, rank, bytes);
  }

  void run(double seconds) {
    for (const double end = now + seconds; now < end; now += tick) {
      for (const Grant& grant : scheduler.poll(now))
        flying.push_back({grant, now, static_cast<double>(grant.bytes)});
      most_in_flight = std::max(most_in_flight, flying.size());
      most_memory = std::max(most_memory, scheduler.memory_in_use());
      const double each =
          tick * std::min(pull_speed,
                          link_speed / static_cast<double>(std::max<size_t>(flying.size(), 1)));
      flying.remove_if([&](Pull& pull) { return (pull.left -= each) <= 0 && land(pull); });
      for (; landed_[stored] == ranks_; ++stored) scheduler.settle(1);
    }
  }

  std::vector<uint32_t> ranks_in_order() const {
    std::vector<uint32_t> ranks;
    ranks.reserve(done.size());
    for (const Pull& pull : done) ranks.push_back(pull.grant.rank);
    return ranks;
  }

  stager::Scheduler scheduler;
  double link_speed = 100.0 * megabyte;
  double pull_speed = 100.0 * megabyte;
  double now = 0;
  uint64_t stored = 0;
  std::list<Pull> flying;
  std::vector<Pull> done;
  size_t most_in_flight = 0;
  uint64_t most_memory = 0;

 private:
  bool land(Pull& pull) {
    pull.ended = now + tick;
    scheduler.note_landed(pull.grant, pull.ended);
    done.push_back(pull);
    landed_[pull.grant.step] += pull.grant.is_last ? 1 : 0;
    return true;
  }

  uint32_t ranks_;
  std::map<uint64_t, uint32_t> landed_;
};

TEST(Scheduler, NoStackStarvesOrDeadlocksOrExceedsTheMemory) {
  const Words choices = {"drain",       "phase",          "rate=1",   "rate=3",         "rate=auto",
                         "bandwidth=1", "bandwidth=20MB", "in-order", "in-order=-bytes"};
  size_t scratched = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const Words layers = {choices[random() % 7], choices[random() % 7], choices[random() % 9]};
    SCOPED_TRACE(layers[0] + "," + layers[1] + "," + layers[2]);
    const uint32_t ranks = 1 + random() % 6;
    const uint64_t budget = 1 + random() % (6 * megabyte);
    World world(layers, ranks, budget);
    world.scheduler.note_phases(1, 0, {0, random() % 2 == 0 ? 0.0 : 0.05, 0.1});
    // Ranks run ahead of each other, so later steps' blocks can come before the oldest is whole.
    std::vector<uint64_t> next(ranks);
    uint64_t submitted = 0;
    while (std::ranges::min(next) < 8) {
      const uint32_t rank = random() % ranks;
      if (next[rank] == 8) continue;
      const uint64_t bytes = random() % 4 == 0 ? 0 : random() % (2 * megabyte);
      world.submit(next[rank]++, rank, bytes);
      submitted += bytes;
      world.run(tick * static_cast<double>(random() % 20));
    }
    world.run(2 + 1.2);  // The deadline, and then the link's time for everything.
    EXPECT_EQ(world.stored, 8);
    EXPECT_LE(world.most_memory, budget);
    EXPECT_EQ(world.scheduler.memory_in_use(), 0);
    for (const World::Pull& pull : world.done) {
      submitted -= pull.grant.bytes;
      scratched += pull.grant.in_scratch ? 1 : 0;
    }
    EXPECT_EQ(submitted, 0);
  }
  EXPECT_GT(scratched, 100);
}

TEST(Scheduler, PhaseKeepsTransfersInsideComputePhases) {
  for (const char* layer : {"phase", "drain"}) {
    World world({layer}, 2);
    for (const uint32_t rank : {0, 1}) world.scheduler.note_phases(1, rank, {0, 0.07, 0.1});
    world.submit_step(0, 20 * megabyte);
    world.run(1.9);
    EXPECT_EQ(world.stored, 1);
    const auto strays = std::ranges::count_if(world.done, [](const World::Pull& pull) {
      return pull.ended > std::floor(pull.began / 0.1) * 0.1 + 0.07;
    });
    EXPECT_EQ(strays, layer == std::string("phase") ? 0 : 2);
  }
}

TEST(Scheduler, RateAndBandwidthHoldTheirLimits) {
  World rated({"phase", "rate=3"}, 10);
  rated.submit_step(0, megabyte);
  rated.run(1);
  EXPECT_EQ(rated.most_in_flight, 3);
  World throttled({"bandwidth=10MB"}, 10);
  throttled.submit_step(0, megabyte);
  throttled.run(1.5);
  EXPECT_EQ(throttled.stored, 1);
  EXPECT_NEAR(throttled.done.back().ended, 0.92, 0.05);
}

TEST(Scheduler, AutoRateFindsTheFewestPullsThatFillTheLink) {
  World world({"rate=auto"}, 64);
  world.pull_speed = world.link_speed / 4;
  for (uint64_t step = 0; step < 6; ++step) {
    world.submit_step(step, megabyte / 2);
    world.run(0.9);
  }
  world.submit_step(6, megabyte / 2);
  world.most_in_flight = 0;
  world.run(0.05);
  EXPECT_EQ(world.most_in_flight, 4);
}

TEST(Scheduler, InOrderWaitsForTheBlocksThatGoBefore) {
  for (const auto& [layer, order] : {std::pair("in-order", std::vector<uint32_t>{0, 1, 2}),
                                     {"in-order=-attr.key", {1, 2, 0}},
                                     {"drain", {2, 1, 0}}}) {
    World world({layer}, 3);
    for (const uint32_t rank : {2, 1, 0}) {
      world.submit(0, rank, megabyte, rank == 1 ? 9 : rank);
      world.run(0.1);
    }
    EXPECT_EQ(world.ranks_in_order(), order) << layer;
  }
}

TEST(Scheduler, AWaitingTapGoesFirstAndHurriesItsStep) {
  World world({"bandwidth=1"}, 3);
  world.submit_step(0, megabyte);
  world.run(0.1);
  world.done.clear();
  world.scheduler.note_waiting(1, 2, true);
  world.run(0.1);
  EXPECT_THAT(world.ranks_in_order(), ElementsAre(2));
  world.scheduler.hurry(1, 1);
  world.run(0.1);
  EXPECT_EQ(world.stored, 1);
}

using Schedules = Workspace;

TEST_F(Schedules, ASnippetDelaysUntilItAgreesOrFaultsOrTheDeadlineComes) {
  stager::KernelCache kernels;
  const auto first_pull = [&](const std::string& condition) {
    World world({write("gate.c", "SCHEDULE bool f(request q) { return " + condition + "; }")}, 1,
                megabyte, &kernels);
    world.submit(0, 0, 1000, 0.25);
    world.run(3);
    return world.done.at(0).began;
  };
  EXPECT_NEAR(first_pull("q.bytes == 1000 && q.age > 2 * step.attr.key"), 0.5, 0.002);
  EXPECT_NEAR(first_pull("false"), 2, 0.002);
  EXPECT_EQ(first_pull("((long long *)&q)[q.bytes] == 7"), 0);
}

TEST_F(Schedules, AreCheckedAtLaunchAndAtASwapAndDoNotHoldAFlushUp) {
  write(
      "never.c",
      "SCHEDULE bool f(request q) { return false; }\nFILTER bool g(record r) { return r.id < 3; }");
  write("none.c", "FILTER bool g(record r) { return r.id < 3; }");
  for (const char* wrong : {"phaze", "rate=0", "rate", "bandwidth=fast", "in-order=x", "none.c"}) {
    EXPECT_EQ(run({"stage", "-o", "out", "--schedule", wrong}).status, 2) << wrong;
  }
  const auto stagers = start_stagers({"--schedule", "phase,rate=4", "--max-delay", "1000"}, 2);
  EXPECT_EQ(run({"swap", "out", "--schedule", "none.c"}).status, 2);
  output_of({"swap", "out", "-f", "never.c", "--schedule", "never.c,in-order"});
  Simulation simulation(4);
  simulation.step();
  EXPECT_EQ(Json::parse(output_of({"status", "out", "--json"}))["schedule"], "never.c,in-order");
  EXPECT_TRUE(stored().empty());
  simulation.flush();
  EXPECT_EQ(stored().at(0).records_out, 2);
}

TEST_F(Schedules, PortionsAndScratchFilesGiveTheSameRecords) {
  const auto stagers =
      start_stagers({"--schedule", "bandwidth=20MB", "--transport", "fabric", "--stager-memory",
                     "1MB", "--placement", "stager", "-e", "id % 2"});
  const auto tap = start_program({posix::installed_path("libexec/jitstager-ticker"), "0", "1", "0",
                                  "2", "200000", "0.5", "9"});
  EXPECT_EQ(tap->finish().status, 0);
  EXPECT_EQ(stagers->finish().status, 0);
  std::vector<double> odd(100000);
  std::ranges::generate(odd, [id = -1]() mutable { return id += 2; });
  for (const int step : {0, 1}) EXPECT_TRUE(steps_of().at(step).column("id") == odd);
}

TEST(PhasePredictor, ReportsOnlyShiftsOfOverATenth) {
  tap::PhasePredictor phase_predictor;
  double now = 100;
  const auto cycles = [&](int count, double compute, double rest) {
    std::vector<wire::Phases> reports;
    for (int cycle = 0; cycle < count; ++cycle) {
      if (const auto phases = phase_predictor.mark(true, now)) reports.push_back(*phases);
      phase_predictor.mark(false, now += compute + (cycle % 2 == 0 ? 0.02 : -0.02));
      now += rest - (cycle % 2 == 0 ? 0.02 : -0.02);
    }
    return reports;
  };
  EXPECT_EQ(cycles(100, 0.8, 0.2).size(), 1);
  EXPECT_EQ(cycles(100, 0.77, 0.23).size(), 0);
  const auto reports = cycles(100, 0.8, 0.7);
  EXPECT_LE(reports.size(), 4);
  EXPECT_NEAR(reports.back().period, 1.5, 1e-9);
}

}  // namespace
}  // namespace jitstager::tests
