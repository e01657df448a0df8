// The two halves of the swap protocol, joined by ordered links with random delays, and the history
// of operators that they agree on.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "smarttap/swap_follower.hpp"
#include "stager/protocol/swap_round.hpp"
#include "stager/run/operator_history.hpp"

namespace jitstager::tests {
namespace {

using stager::SwapRound;

class SwapWorld {
 public:
  explicit SwapWorld(unsigned seed) : random_(seed), taps_(1 + random_() % 5) { broadcast(0); }

  void tick() {
    ++now_;
    const auto rank = static_cast<uint32_t>(random_() % taps_.size());
    Tap& tap = taps_[rank];
    switch (random_() % 6) {
      case 0: return work(tap);
      case 1: return rank == 0 ? work(tap) : void();  // Rank 0 runs ahead of the others.
      case 2:
        if (tap.operator_schedule.empty()) return;
        if (const auto fence = tap.follower.follow(tap.operator_schedule.front()))
          tap.fences.push_back(*fence);
        return tap.operator_schedule.pop_front();
      case 3:
        if (tap.fences.empty()) return;
        if (round_) round_->answer(tap.fences.front().swap, rank, tap.fences.front().step);
        return tap.fences.pop_front();
      default: return lead();
    }
  }

  /// Every block that a tap cooked has the version that the final history gives its step.
  void check() const {
    for (const Tap& tap : taps_) {
      for (const auto& [step, version] : tap.cooked)
        ASSERT_EQ(version, version_at(history_, step).number) << "step " << step;
    }
  }

  size_t commits() const { return history_.size() - 1; }
  size_t aborts() const { return aborts_; }
  size_t cooked() const { return taps_[0].cooked.size(); }

 private:
  static constexpr uint64_t first_step = 7;

  struct Tap {
    tap::SwapFollower follower;
    std::deque<wire::OperatorSchedule> operator_schedule;
    std::deque<wire::Fence> fences;
    uint64_t step = 0;
    bool in_step = false;
    std::map<uint64_t, uint32_t> cooked;
  };

  static void work(Tap& tap) {
    tap.in_step = !tap.in_step;
    if (tap.in_step) return tap.follower.start_step(tap.step, 0);
    if (const wire::Version* version = tap.follower.version_for(tap.step))
      tap.cooked[first_step + tap.step] = version->number;
    ++tap.step;
  }

  void lead() {
    if (!round_) {
      if (random_() % 40 != 0) return;
      std::set<uint32_t> ranks;
      while (ranks.size() < taps_.size()) ranks.insert(ranks.size());
      round_.emplace(++last_swap_, ranks, first_step, now_ + static_cast<double>(random_() % 400));
      return broadcast(last_swap_);
    }
    const SwapRound::State state = round_->state(now_);
    if (state == SwapRound::State::waiting) return;
    if (state == SwapRound::State::agreed) {
      history_.push_back({history_.back().number + 1,
                          round_->first_step() + (random_() % 4 == 0 ? random_() % 9 : 0)});
    } else {
      ++aborts_;
    }
    round_.reset();
    broadcast(0);
  }

  void broadcast(uint64_t swap) {
    for (Tap& tap : taps_) tap.operator_schedule.push_back({first_step, history_, swap});
  }

  std::mt19937 random_;
  std::vector<Tap> taps_;
  wire::History history_{{1, 0}};
  std::optional<SwapRound> round_;
  uint64_t last_swap_ = 0;
  size_t aborts_ = 0;
  double now_ = 0;
};

TEST(SwapProtocol, NoStepIsMadeByTwoVersionsUnderAnyDelays) {
  size_t commits = 0;
  size_t aborts = 0;
  size_t cooked = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SwapWorld world(seed);
    for (int tick = 0; tick < 3000; ++tick) world.tick();
    SCOPED_TRACE(seed);
    world.check();
    commits += world.commits();
    aborts += world.aborts();
    cooked += world.cooked();
  }
  EXPECT_GT(commits, 1000);
  EXPECT_GT(aborts, 100);
  EXPECT_GT(cooked, 10000);
}

TEST(SwapFollower, LeavesABookingToTheStagersIfItsTimestepFallsInAStepThatTheyPassOver) {
  wire::OperatorSchedule schedule{
      .first_step = 2,
      .versions = {{1, 2, {"x > 1"}}, {.number = 2, .op = {"x > 2"}, .awaited_timestep = 100}},
      .first_local_step = 2};
  tap::SwapFollower follower;
  follower.follow(schedule);
  for (const int step : {0, 1, 2}) follower.start_step(step, int64_t{100} * step);
  EXPECT_EQ(follower.version_for(2), nullptr);

  begin_awaited(schedule.versions, 2, 200);
  follower.follow(schedule);
  follower.start_step(3, 300);
  ASSERT_NE(follower.version_for(3), nullptr);
  EXPECT_EQ(follower.version_for(3)->number, 2);
}

TEST(SwapFollower, HasMissedATimestepBeforeItsFenceOnlyIfTheBookingReachesBackThere) {
  for (const uint64_t first_step : {0, 1}) {
    tap::SwapFollower follower;
    follower.start_step(0, 300);
    follower.follow({.versions = {{1, 0, {"x > 1"}}}, .swap = 1});
    follower.follow(
        {.versions = {
             {1, 0, {"x > 1"}},
             {.number = 2, .first_step = first_step, .op = {"x > 2"}, .awaited_timestep = 250}}});
    follower.start_step(1, 400);
    EXPECT_EQ(follower.goes_raw(1), first_step == 0);
  }
}

TEST(SwapFollower, SendsRawWhileTheOrderOfTwoBookingsIsNotKnown) {
  tap::SwapFollower follower;
  follower.follow({.versions = {{1, 0, {"x > 1"}},
                                {.number = 2, .op = {"x > 2"}, .awaited_timestep = 100},
                                {3, 2, {"x > 3"}}}});
  for (const int step : {0, 1}) follower.start_step(step, int64_t{100} * step);
  ASSERT_NE(follower.version_for(1), nullptr);
  EXPECT_EQ(follower.version_for(1)->number, 2);
  follower.start_step(2, 200);
  EXPECT_TRUE(follower.goes_raw(2));
}

TEST(OperatorHistory, ABookingOutlastsALaunchThatMeetsTheEarlierTaps) {
  // The step at the booked timestep is recovered either before or after the taps come back.
  for (const bool is_recovered_first : {true, false}) {
    const stager::Launch previous{.operators = {{"", {"x > 1"}}}};
    const stager::Launch launch{.operators = {{"", {"x > 3"}}}};
    stager::OperatorHistory history(launch, [](const std::string&, const wire::Version&) {});
    history.load(
        {{"atoms", {{1, 0, {"x > 1"}}, {.number = 2, .op = {"x > 2"}, .awaited_timestep = 500}}}});
    if (is_recovered_first) history.note_cooked("atoms", 5, 500, 2);
    history.begin_launch(previous, [](const std::string&) { return 8; });
    EXPECT_EQ(version_at(history.of("atoms"), 8).number, 3);
    history.reinstate("atoms");
    if (!is_recovered_first) history.note_cooked("atoms", 5, 500, 2);
    EXPECT_EQ(version_at(history.of("atoms"), 4).number, 1);
    EXPECT_EQ(version_at(history.of("atoms"), 5).number, 2);
    EXPECT_EQ(version_at(history.of("atoms"), 8).number, 2);
  }
}

TEST(OperatorHistory, ABookingBeginsOnlyAtAStepThatHasUsedIt) {
  const stager::Launch launch{.operators = {{"", {"x > 1"}}}};
  stager::OperatorHistory history(launch, [](const std::string&, const wire::Version&) {});
  history.load(
      {{"atoms", {{1, 0, {"x > 1"}}, {.number = 2, .op = {"x > 2"}, .awaited_timestep = 500}}}});
  EXPECT_EQ(history.note_cooked("atoms", 5, 500, 1).number, 1);
  EXPECT_EQ(history.note_cooked("atoms", 6, 600, 2).number, 2);
  EXPECT_EQ(version_at(history.of("atoms"), 5).number, 1);
  EXPECT_EQ(version_at(history.of("atoms"), 6).number, 2);
}

}  // namespace
}  // namespace jitstager::tests
