#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>
#include <numeric>

#include "formats/files/journal.hpp"
#include "smarttap/backlog.hpp"
#include "smarttap/buffer_pool.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using ::testing::Each;
using ::testing::Field;
using Tap = Workspace;
using files::StepSummary;

const Words waiting = {"--when-late", "wait"};

void end_step(smarttap* tap, const char* column, const std::vector<double>& values,
              int64_t timestep = 0) {
  smarttap_begin(tap, timestep, 0);
  smarttap_field(tap, column, SMARTTAP_F64, values.data(), sizeof(double));
  EXPECT_EQ(smarttap_end(tap, values.size()), SMARTTAP_OK) << smarttap_error(tap);
}

TEST_F(Tap, DoesNothingOutsideARun) {
  Simulation simulation(1);
  simulation.step();
  EXPECT_EQ(smarttap_active(simulation.tap(0)), 0);
}

TEST_F(Tap, LinksNoHeavyLibraryAndExportsOnlyItsOwnNames) {
  const std::string library = posix::installed_path("lib/libsmarttap.so");
  const std::string needed = start_program({"ldd", library})->finish().out;
  EXPECT_THAT(needed, HasSubstr("libsodium"));
  EXPECT_THAT(needed, Not(::testing::ContainsRegex("lib(mpi|hdf5|LLVM|clang|fabric)")));
  EXPECT_THAT(start_program({"nm", "-D", "--defined-only", "-j", library})->finish().out,
              ::testing::MatchesRegex("(smarttap_[a-z_]*\n)+"));
}

TEST_F(Tap, WrongCallsAreErrorsAndALostBlockIsAGap) {
  const auto stagers = start_stagers({});
  smarttap* bad = nullptr;
  EXPECT_EQ(smarttap_open(&bad, "a/b", 0, 1), SMARTTAP_INVALID);
  EXPECT_THAT(smarttap_error(bad), HasSubstr("cannot name a stream"));
  smarttap_close(bad);

  Simulation simulation(1);
  smarttap* tap = simulation.tap(0);
  const double x = 1;
  EXPECT_EQ(smarttap_end(tap, 0), SMARTTAP_INVALID);
  smarttap_begin(tap, 0, 0);
  EXPECT_EQ(smarttap_begin(tap, 0, 0), SMARTTAP_INVALID);
  EXPECT_EQ(smarttap_field(tap, "x", SMARTTAP_F64, &x, 1), SMARTTAP_INVALID);
  EXPECT_THAT(smarttap_error(tap), HasSubstr("counts bytes"));
  smarttap_field(tap, "x", SMARTTAP_F64, nullptr, 8);
  EXPECT_EQ(smarttap_end(tap, 5), SMARTTAP_INVALID);
  simulation.step();
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 1);
  EXPECT_THAT(stored(), ElementsAre(Field(&StepSummary::step, 1)));
  EXPECT_THAT(
      output_of({"ls", "out"}),
      HasSubstr("step 0 (timestep 0) is absent: rank 0 dropped its block: the column 'x' is NULL"));
}

TEST_F(Tap, ClosingInsideAStepIsAnErrorAndAGap) {
  const auto stagers = start_stagers({});
  smarttap* tap = nullptr;
  smarttap_open(&tap, "atoms", 0, 1);
  smarttap_begin(tap, 5, 0);
  EXPECT_EQ(smarttap_close(tap), SMARTTAP_INVALID);
  EXPECT_THAT(smarttap_error(nullptr), HasSubstr("not ended"));
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("step 0 (timestep 5) is absent"));
}

TEST_F(Tap, MayStartBeforeItsStagersAndThenSendsRaw) {
  ::setenv("JITSTAGER_OUT", path("out").c_str(), 1);
  Simulation simulation(2);
  simulation.step();
  const auto stagers = start_stagers(Words{"-e", "id % 10 == 0"} + waiting);
  simulation.flush();
  simulation.step();
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_THAT(stored(), ElementsAre(Field(&StepSummary::placement, "stager"),
                                    Field(&StepSummary::placement, "tap")));
  EXPECT_THAT(stored(), ElementsAre(Field(&StepSummary::bytes_moved, 320),
                                    Field(&StepSummary::bytes_moved, 32)));
  for (const Step& step : steps_of()) EXPECT_THAT(step.column("id"), ElementsAre(10, 20));
}

TEST_F(Tap, TilesOfAnyLayoutMakeOneBlock) {
  const auto stagers =
      start_stagers(Words{"-e", "(int)x % 100 == 0 && is(name, \"abc\")"} + waiting);
  Simulation simulation(1);
  smarttap* tap = simulation.tap(0);
  std::vector<double> x(3000);
  std::iota(x.begin(), x.end(), 0);
  for (const int last_stride : {8, 16}) {
    smarttap_begin(tap, 0, 0);
    smarttap_field(tap, "name", SMARTTAP_TEXT, "abc", 0);
    for (size_t first = 0; first < 1000; first += 250) {
      smarttap_field(tap, "x", SMARTTAP_F64, &x[first], 8);
      ASSERT_EQ(smarttap_chunk(tap, 250), SMARTTAP_OK) << smarttap_error(tap);
    }
    smarttap_field(tap, "x", SMARTTAP_F64, &x[1000], last_stride);
    smarttap_end(tap, 101);
  }
  simulation.close();
  EXPECT_THAT(stored(), ElementsAre(Field(&StepSummary::placement, "tap"),
                                    Field(&StepSummary::placement, "mixed")));
  EXPECT_THAT(steps_of().at(0).column("x"),
              ElementsAre(0, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000, 1100));
  EXPECT_THAT(steps_of().at(1).column("x"),
              ElementsAre(0, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000, 1100, 1200));
}

TEST_F(Tap, AKernelPastItsTimeLimitIsAbandonedForTheSameResult) {
  write("slow.c",
        "FILTER bool f(record r) { double s = r.x; for (int i = 0; i < 900000; i++) s = sin(s); "
        "return r.x > 2 && s < 9; }");
  const auto stagers =
      start_stagers(Words{"-f", "slow.c", "--kernel-time-limit", "0.001"} + waiting);
  Simulation simulation(1);
  end_step(simulation.tap(0), "x", {1, 2, 3, 4});
  simulation.close();
  EXPECT_THAT(stagers->finish().err, HasSubstr("ran past the time limit"));
  EXPECT_THAT(stored(), ElementsAre(Field(&StepSummary::placement, "stager")));
  EXPECT_THAT(steps_of().at(0).column("x"), ElementsAre(3, 4));
}

TEST_F(Tap, StreamsHaveTheirOwnOperatorsAndMayReopen) {
  write("run.toml",
        "when-late = 'wait'\ne = 'id == 1'\n[stream.ions]\ne = 'id > cut'\nset = { cut = 8 "
        "}\nfields = ['x']\n");
  const auto stagers = start_stagers({"--config", "run.toml"}, 2);
  Simulation atoms(3);
  atoms.step();
  for (int session = 0; session < 2; ++session) Simulation(1, "ions").step();
  atoms.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(output_of({"export", "out", "--to", "csv", "--stream", "atoms"}),
            "step,timestep,id,x\n0,0,1,0.5\n");
  EXPECT_EQ(output_of({"export", "out", "--to", "csv", "--stream", "ions"}),
            "step,timestep,x\n0,0,4.5\n0,0,5\n1,0,4.5\n1,0,5\n");
}

TEST_F(Tap, RanksWithOtherColumnsMakeAGapThatNamesThem) {
  const auto stagers = start_stagers({});
  Simulation simulation(3);
  end_step(simulation.tap(0), "x", {1});
  end_step(simulation.tap(1), "other", {});
  end_step(simulation.tap(2), "y", {1});
  simulation.close();
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 0 has the columns x:f64, but rank 2 has y:f64"));
}

TEST_F(Tap, TinyBudgetsOnlySlowThingsDown) {
  const auto stagers = start_stagers({"--tap-memory", "1", "--stager-memory", "1", "--transport",
                                      "fabric", "--placement", "stager"},
                                     2);
  Simulation simulation(2);
  for (int step = 0; step < 10; ++step) simulation.step();
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_THAT(stored(),
              ::testing::AllOf(::testing::SizeIs(10), Each(Field(&StepSummary::records_out, 20))));
}

class LostStagers : public Workspace, public ::testing::WithParamInterface<int> {};

TEST_P(LostStagers, MakeTapsSpillAndRecoverStoresEveryStepOnce) {
  const auto stagers =
      start_stagers(Words{"-e", "id % 10 == 0", "--connect-timeout", "4"} + waiting);
  Simulation simulation(2);
  simulation.step();
  simulation.flush();
  stagers->child().signal(GetParam());
  simulation.step();
  simulation.step();
  simulation.flush();
  if (GetParam() != SIGTERM)
    EXPECT_THAT(smarttap_warning(simulation.tap(0)), HasSubstr("jitstager recover"));
  simulation.close();
  if (GetParam() == SIGSTOP) stagers->child().signal(SIGKILL);
  stagers->finish();
  output_of({"recover", "out"});
  const auto steps = steps_of();
  ASSERT_EQ(steps.size(), 3);
  for (size_t s = 0; s < 3; ++s) {
    EXPECT_EQ(steps[s].info.timestep, 100 * s);
    EXPECT_THAT(steps[s].column("id"), ElementsAre(10, 20));
  }
  EXPECT_FALSE(std::filesystem::exists(path("out/spill")));
}

INSTANTIATE_TEST_SUITE_P(Signals, LostStagers, ::testing::Values(SIGKILL, SIGSTOP, SIGTERM));

TEST(Backlog, TheNoticeOfALostBlockHasItsTimestep) {
  const wire::RunDirectory run("out");
  const tap::Identity identity{"atoms"};
  tap::Backlog backlog(
      run, identity, [](tap::PendingBlock&, const std::string&) {},
      [](const auto&) { throw std::runtime_error("the disk is full"); });
  backlog.first_step = 0;
  backlog.records_losses = false;
  backlog.add({.info = {.timestep = 700}});
  backlog.spill("out", {0, 1});
  const wire::Frame notice = backlog.block(0).frame;
  EXPECT_TRUE(notice.dropped);
  EXPECT_EQ(notice.info.timestep, 700);
}

TEST(BufferPool, AdmitsWithinItsBudgetOrWhenNothingIsInFlight) {
  const wire::Schema schema = {{"x"}};
  tap::BufferPool pool(1 << 20);
  auto large = pool.try_acquire(schema, 1 << 20);
  ASSERT_TRUE(large);
  large->note_written(0, 1000);  // Only what is kept counts.
  pool.note_in_flight(*large);
  EXPECT_TRUE(pool.try_acquire(schema, 100000));
  EXPECT_FALSE(pool.try_acquire(schema, 200000));
  const char* memory = large->mapping().data();
  pool.release_landed(std::move(large));
  EXPECT_EQ(pool.try_acquire(schema, 200000)->mapping().data(), memory);
}

uint64_t bytes_touched(const tap::BufferPool& pool) {
  struct stat status{};
  ::fstat(pool.memory_file()->file().descriptor(), &status);
  return status.st_blocks * 512;
}

TEST(BufferPool, AFirstBlockFindsReservedPagesTouched) {
  const wire::Schema schema = {{"x"}, {"type", wire::Type::i32}};
  constexpr uint64_t rows = 1'000'000;
  tap::BufferPool pool(1 << 30);
  pool.reserve(rows * 12);
  while (pool.maintain()) {
  }
  const uint64_t touched = bytes_touched(pool);
  const auto buffer = pool.try_acquire(schema, rows);
  std::fill_n(buffer->columns()[0], buffer->capacity() * 8, 1);
  std::fill_n(buffer->columns()[1], buffer->capacity() * 4, 2);
  EXPECT_EQ(bytes_touched(pool), touched);
  EXPECT_GE(buffer->resident_bytes(), rows * 12);
  EXPECT_EQ(buffer->columns()[0][buffer->capacity() * 8 - 1], 1);
}

TEST(BufferPool, AReservationThatIsTooSmallTooLargeOrLateTakesNoMemory) {
  tap::BufferPool pool(1 << 30);
  for (const uint64_t bytes : {uint64_t{1} << 30, UINT64_MAX}) {
    pool.reserve(bytes);
    EXPECT_FALSE(pool.maintain());
  }
  pool.reserve(1000);
  EXPECT_TRUE(pool.maintain());
  const auto buffer = pool.try_acquire({{"x"}}, 1 << 20);
  EXPECT_GE(buffer->capacity(), 1 << 20);
  pool.reserve(1000);
  EXPECT_FALSE(pool.maintain());
  EXPECT_EQ(bytes_touched(pool), 0);
}

TEST_F(Tap, AFirstStepIsWholeWhileItsReservedPagesAreBeingTouched) {
  const auto stagers = start_stagers({});
  std::vector<double> values(4'000'000);
  std::iota(values.begin(), values.end(), 1);
  Simulation simulation(1);
  EXPECT_EQ(smarttap_reserve(simulation.tap(0), 8 * values.size()), SMARTTAP_OK);
  end_step(simulation.tap(0), "x", values);
  simulation.close();
  EXPECT_TRUE(steps_of().at(0).column("x") == values);
}

}  // namespace
}  // namespace jitstager::tests
