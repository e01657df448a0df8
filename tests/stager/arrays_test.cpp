// Arrays through real taps and stagers.
#include <csignal>
#include <numeric>

#include "formats/files/journal.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using Indices = std::vector<int64_t>;
using Values = std::vector<int32_t>;

class Arrays : public Workspace {
 protected:
  static void begin(smarttap* tap, const Indices& shape = {2, 4},
                    smarttap_type type = SMARTTAP_I32) {
    const int64_t fill = -1;
    smarttap_begin(tap, 0, NAN);
    ASSERT_EQ(smarttap_array(tap, "a", type, static_cast<int>(shape.size()), shape.data()),
              SMARTTAP_OK);
    smarttap_fill(tap, "a", &fill);
  }

  static int put(smarttap* tap, const Indices& offset, const Indices& count, const Values& values,
                 smarttap_slab slab = {}) {
    slab.dimensions = static_cast<int>(count.size());
    slab.offset = offset.data();
    slab.count = count.data();
    return smarttap_write(tap, "a", &slab, values.data());
  }

  static Values get(smarttap* tap, int64_t step, const Indices& count = {2, 4},
                    const char* name = "a") {
    const smarttap_slab slab{.dimensions = static_cast<int>(count.size()), .count = count.data()};
    Values values(std::reduce(count.begin(), count.end(), 1L, std::multiplies()), 99);
    EXPECT_EQ(smarttap_read(tap, step, name, SMARTTAP_I32, &slab, values.data()), SMARTTAP_OK)
        << smarttap_error(tap);
    return values;
  }

  /// Rank 0 writes a row and overwrites some of it. Rank 1 writes two strided columns, in Fortran
  /// order from within ghost cells.
  static void write_step(const Simulation& simulation, int rank) {
    smarttap* tap = simulation.tap(rank);
    begin(tap);
    const Indices stride{1, 2};
    const Indices with_ghosts{3, 2};
    const Indices inside{1, 0};
    if (rank == 0) put(tap, {0, 0}, {1, 4}, {1, 2, 3, 4});
    if (rank == 0) put(tap, {0, 2}, {1, 2}, {5, 6});
    if (rank == 1)
      put(tap, {0, 1}, {2, 2}, {0, 10, 20, 0, 30, 40},
          {0, {}, {}, stride.data(), SMARTTAP_FORTRAN_ORDER, with_ghosts.data(), inside.data()});
  }

  static void run_step(const Simulation& simulation) {
    for (const int rank : {0, 1}) {
      write_step(simulation, rank);
      EXPECT_EQ(smarttap_end(simulation.tap(rank), 0), SMARTTAP_OK);
    }
  }

  const Values whole{1, 10, 5, 30, -1, 20, -1, 40};
};

class ArraysOver : public Arrays, public ::testing::WithParamInterface<Words> {};

TEST_P(ArraysOver, ARankReadsItsOwnWritesAndThenEveryones) {
  const auto stagers = start_stagers(GetParam(), 3);
  Simulation simulation(2);
  smarttap* first = simulation.tap(0);
  write_step(simulation, 0);
  write_step(simulation, 1);
  EXPECT_THAT(get(first, SMARTTAP_OPEN_STEP), ElementsAre(1, 2, 5, 6, -1, -1, -1, -1));
  smarttap_end(first, 0);

  const Indices count{2, 4};
  const smarttap_slab slab{.dimensions = 2, .count = count.data()};
  Values values(8);
  int64_t request = 0;
  ASSERT_EQ(smarttap_start_read(first, -1, "a", SMARTTAP_I32, &slab, values.data(), &request),
            SMARTTAP_OK);
  EXPECT_EQ(smarttap_wait(first, request, 0), SMARTTAP_NOT_YET);
  smarttap_end(simulation.tap(1), 0);
  EXPECT_EQ(smarttap_wait(first, request, 60), SMARTTAP_OK) << smarttap_error(first);
  EXPECT_EQ(values, whole);
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);

  smarttap* reader = nullptr;
  smarttap_open_reader(&reader, path("out").c_str(), "atoms");
  EXPECT_EQ(get(reader, -1), whole);
  EXPECT_EQ(smarttap_read(reader, 0, "a", SMARTTAP_F32, &slab, values.data()), SMARTTAP_INVALID);
  EXPECT_THAT(smarttap_error(reader), HasSubstr("'a' is i32[2 x 4], and cannot be read as f32"));
  EXPECT_EQ(smarttap_read(reader, 1, "a", SMARTTAP_I32, &slab, values.data()), SMARTTAP_FAILED);
  smarttap_close(reader);
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("arrays from step 0: a i32[2 x 4]"));
  EXPECT_THAT(output_of({"export", "out", "--to", "csv", "--array", "a"}),
              ::testing::StartsWith("step,timestep,i,j,a\n0,0,0,0,1\n0,0,0,1,10\n"));
  output_of({"verify", "out"});
}

INSTANTIATE_TEST_SUITE_P(Options, ArraysOver,
                         ::testing::Values(Words{},
                                           Words{"--transport", "fabric", "--compress", "zstd"},
                                           Words{"--compactor", "none"}));

TEST_F(Arrays, AStepThatCannotBeStoredYetIsStolenFromTheQueues) {
  // Step 1 is held back, and steps are stored in order.
  const auto stagers = start_stagers(
      {"--schedule", write("hold.c", "SCHEDULE bool f(request q) { return q.step != 1; }"),
       "--max-delay", "100"},
      2);
  Simulation simulation(2);
  run_step(simulation);
  simulation.flush();
  for (int step = 0; step < 2; ++step) run_step(simulation);
  smarttap* reader = nullptr;
  smarttap_open_reader(&reader, path("out").c_str(), "atoms");
  EXPECT_EQ(get(reader, 2), whole);
  EXPECT_THAT(get(reader, 2, {1, 2}), ElementsAre(1, 10));
  EXPECT_EQ(stored().size(), 1);
  smarttap_close(reader);
  // The simulation's own read has what it waits for pulled.
  EXPECT_EQ(get(simulation.tap(1), -2), whole);
  simulation.close();
  stagers->finish();
  const Json counts =
      Json::parse(output_of({"report", "out", "--json"}))["streams"][0]["compaction"];
  EXPECT_GE(counts["bytes_stolen"], 4 * (8 + 3));
  EXPECT_EQ(counts["bytes_overwritten"], 3 * 8);
  EXPECT_EQ(counts["writes"], 3);
}

class CellsAt : public Arrays, public ::testing::WithParamInterface<const char*> {};

TEST_P(CellsAt, SnippetsAndRegionsAreSwappedMidRun) {
  const std::string snippet = write("cells.c", R"(
    PARAM int scale = 2;
    FIELD int a(record r) { return scale * r.value; }
    FIELD int place(record r) { return 10 * r.i + r.j + 0 / (r.a - 2); })");
  const auto stagers = start_stagers(
      {"--cells", "a=" + snippet, "--placement", GetParam(), "--when-late", "wait"}, 2);
  Simulation simulation(2);
  smarttap* tap = simulation.tap(0);
  run_step(simulation);
  EXPECT_THAT(get(tap, -1), ElementsAre(2, 20, 10, 60, -1, 40, -1, 80));
  EXPECT_THAT(get(tap, -1, {2, 4}, "place"), ElementsAre(0, 1, 2, 3, 0, 11, 0, 13));

  EXPECT_THAT(run({"swap", "out", "--region", "a=0,0,0"}).err, HasSubstr("the region has 3 axes"));
  output_of({"swap", "out", "--region", "a=:,1::2"});
  output_of({"set", "out", "a.scale=3"});
  run_step(simulation);
  EXPECT_THAT(get(tap, -1, {2, 2}), ElementsAre(30, 90, 60, 120));
  EXPECT_THAT(get(tap, -1, {2, 2}, "place"), ElementsAre(1, 3, 11, 13));
  output_of({"swap", "out", "--cells", "a=none", "--region", "a=all"});
  run_step(simulation);
  EXPECT_EQ(get(tap, -1), whole);
  simulation.close();
  EXPECT_THAT(stagers->finish().err,
              HasSubstr("faulted on 1 cells, which hold NaN or 0; the first at line 4"));
  // Only a tap that runs the snippet sends what that has made.
  EXPECT_EQ(stored()[0].bytes_moved, GetParam() == std::string("tap") ? 80 : 40);
}

INSTANTIATE_TEST_SUITE_P(Placements, CellsAt, ::testing::Values("tap", "stager"),
                         [](const auto& test) { return test.param; });

TEST_F(Arrays, ASlabThatIsWrittenAgainIsMovedOnceAndHidesWhatCameBetween) {
  const auto stagers = start_stagers({"--when-late", "wait"});
  Simulation simulation(1);
  smarttap* tap = simulation.tap(0);
  begin(tap);
  put(tap, {0, 0}, {1, 4}, {1, 2, 3, 4});
  put(tap, {0, 2}, {2, 1}, {5, 6});
  put(tap, {0, 0}, {1, 4}, {7, 8, 9, 10});
  const Values expected{7, 8, 9, 10, -1, -1, 6, -1};
  EXPECT_EQ(get(tap, SMARTTAP_OPEN_STEP), expected);
  smarttap_end(tap, 0);
  EXPECT_EQ(get(tap, -1), expected);
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(files::read_journal(path("out/journal")).steps.at("atoms").at(0).bytes_moved,
            6 * sizeof(int32_t));
}

TEST_F(Arrays, CountingBackPassesOverSupersededSteps) {
  for (const Values& timesteps : {Values{100, 200, 300}, Values{200}}) {
    const auto stagers = start_stagers({"--append", "--rewind"});
    Simulation simulation(1);
    for (const int32_t timestep : timesteps) {
      const int64_t size = 1;
      smarttap_begin(simulation.tap(0), timestep, NAN);
      smarttap_array(simulation.tap(0), "a", SMARTTAP_I32, 1, &size);
      put(simulation.tap(0), {0}, {1}, {timestep});
      smarttap_end(simulation.tap(0), 0);
    }
    simulation.close();
    EXPECT_EQ(stagers->finish().status, 0);
  }
  smarttap* reader = nullptr;
  smarttap_open_reader(&reader, path("out").c_str(), "atoms");
  EXPECT_THAT(get(reader, -1, {1}), ElementsAre(200));
  EXPECT_THAT(get(reader, -2, {1}), ElementsAre(100));
  smarttap_close(reader);
}

TEST_F(Arrays, MistakesAreNamed) {
  const auto stagers = start_stagers({}, 2);
  Simulation simulation(2);
  smarttap* tap = simulation.tap(1);
  begin(simulation.tap(0));
  begin(tap, {2, 5});
  EXPECT_EQ(put(tap, {1, 3}, {1, 3}, {1, 2, 3}), SMARTTAP_INVALID);
  EXPECT_THAT(smarttap_error(tap), HasSubstr("rank 1: the slab lies outside 'a', which is i32[2 x "
                                             "5]: on axis 1 it has offset 3, count 3"));
  EXPECT_EQ(put(tap, {0}, {1}, {1}), SMARTTAP_INVALID);
  EXPECT_EQ(put(tap, {0, 0}, {-1, 1}, {1}), SMARTTAP_INVALID);
  EXPECT_EQ(put(tap, {0, 0}, {0, 1}, {}), SMARTTAP_OK);
  for (const int rank : {0, 1}) smarttap_end(simulation.tap(rank), 0);
  simulation.close();
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              HasSubstr("rank 0 declares 'a' as i32[2 x 4], but rank 1 as i32[2 x 5]"));
  EXPECT_THAT(run({"stage", "-o", "new", "--cells",
                   "a=" + write("f.c", "FILTER bool f(record r) { return r.value; }")})
                  .err,
              HasSubstr("only FIELDs"));
}

TEST_F(Arrays, AreSpilledAndRecoveredBesideRecordsAndADamagedCellIsFound) {
  const auto stagers = start_stagers({"--connect-timeout", "3"});
  Simulation simulation(2);
  run_step(simulation);
  simulation.flush();
  stagers->child().signal(SIGKILL);
  stagers->finish();
  const int32_t needle = 0x4c44454e;
  for (const int rank : {0, 1}) {
    write_step(simulation, rank);
    smarttap_field(simulation.tap(rank), "id", SMARTTAP_I32, &rank, 0);
    smarttap_scalar(simulation.tap(rank), "needle", SMARTTAP_I32, &needle);
    smarttap_end(simulation.tap(rank), 1);
  }
  simulation.close();
  output_of({"recover", "out"});
  smarttap* reader = nullptr;
  smarttap_open_reader(&reader, path("out").c_str(), "atoms");
  EXPECT_EQ(get(reader, 1), whole);
  smarttap_close(reader);
  EXPECT_THAT(steps_of().at(1).column("id"), ElementsAre(0, 1));

  std::string bytes = posix::read_file(path("out/atoms_000001.h5"));
  bytes.at(bytes.find("NEDL")) = 'n';
  write("out/atoms_000001.h5", bytes);
  EXPECT_THAT(run({"verify", "out"}).err, HasSubstr("meshes/needle is damaged"));
}

}  // namespace
}  // namespace jitstager::tests
