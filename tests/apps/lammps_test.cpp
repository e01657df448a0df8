#include <fmt/format.h>

#include <csignal>

#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

/// A hot, tilted, charged liquid, whose atoms cross the periodic borders and move between ranks.
constexpr const char* liquid = R"(
units lj
atom_style full
lattice fcc 0.8442
region box prism 0 5 0 5 0 5 -1 0.5 1
create_box 2 box
create_atoms 1 box
mass 1 1.0
mass 2 1.5
set type 1 type/fraction 2 0.4 7
set type 2 charge 0.25
set type 2 mol 9
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
fix move all nve
thermo_modify format float %.17g
thermo 50
)";

class Lammps : public Workspace {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(posix::installed_path("libexec/jitstager-lammps")))
      GTEST_SKIP() << "this build has no LAMMPS";
  }

  Words launch(const Words& options, const std::string& script) const {
    return Words{"lammps", "-o", "out"} + options +
           Words{"--", "-in", write("in.test", liquid + script), "-log", "log.test"};
  }

  void expect_same_steps(const std::vector<Step>& tapped, const std::vector<Step>& dumped,
                         size_t count) {
    ASSERT_EQ(dumped.size(), count);
    ASSERT_EQ(tapped.size(), count);
    for (size_t s = 0; s < count; ++s) {
      EXPECT_EQ(tapped[s].info.timestep, dumped[s].info.timestep);
      expect_same_values(tapped[s].table, dumped[s].table);
    }
  }
};

TEST_F(Lammps, ATapEqualsDumpCustomWithThreshBitForBit) {
  const std::string columns =
      "id mol proc procp1 type element mass x y z xs ys zs xu yu zu xsu ysu zsu ix iy iz vx vy vz "
      "fx fy fz q c_pe c_stress[*] f_mean v_speed i_flag d_weight";
  output_of(launch({"--taps", "3", "--stagers", "2", "--when-late", "wait", "-e",
                    "c_pe > -5.5 && c_stress[1] < 5"},
                   fmt::format(R"(
compute pe all pe/atom
compute stress all stress/atom NULL
fix mean all ave/atom 1 5 50 vx
fix own all property/atom i_flag d_weight
set type 2 i_flag 3
set type 1 d_weight 0.1
variable speed atom sqrt(vx*vx+vy*vy)
group some id 1:400
fix kept some smarttap 50 {0}
fix_modify kept element Ar Kr
dump text some custom 50 a.dump {0}
dump_modify text element Ar Kr format float %.17g thresh c_pe > -5.5 thresh c_stress[1] < 5 time yes units yes
run 120
run 80
)",
                               columns)));
  const auto tapped = steps_of();
  const auto dumped = read_steps({path("a.dump")});
  expect_same_steps(tapped, dumped, 5);
  EXPECT_GT(tapped.back().table.rows, 20);
  EXPECT_LT(tapped.back().table.rows, 380);
  EXPECT_EQ(tapped.back().info.units, "lj");
  EXPECT_DOUBLE_EQ(tapped.back().info.time.value(), dumped.back().info.time.value());
  EXPECT_DOUBLE_EQ(tapped.back().info.box.cell[0][0], dumped.back().info.box.cell[0][0]);
  EXPECT_EQ(tapped.back().info.box.cell[1][0], dumped.back().info.box.cell[1][0]);
  EXPECT_EQ(stored().back().stream, "kept");
  EXPECT_EQ(stored().back().placement, "tap");
}

TEST_F(Lammps, EveryKindOfDumpThatItWritesReadsAsTheTapSawIt) {
  output_of(launch({"--taps", "2", "--every", "10", "--tap", "id,type,xs,ys,zs"}, R"(
dump a all custom 10 a.bin id type xs ys zs
dump b all atom 10 b.bin
dump c all custom 10 c.%.* id type xs ys zs
dump d all custom 10 d.%.bin id type xs ys zs
dump e all atom 10 e.gz
dump_modify c format float %+.17e pad 6
dump_modify e format line "%8d,%d,%a,%a,%a"
compute pairs all pair/local dist
dump f all local 100 f.local index c_pairs
run 20
fix late all temp/rescale 10 1.0 1.0 0.01 1.0
run 80
)"));
  for (const char* name : {"a.bin", "b.bin", "c.%.*", "d.%.bin", "e.gz"}) {
    SCOPED_TRACE(name);
    auto tapped = steps_of();
    for (Step& step : tapped) step.table = step.table.select({0, 1, 2, 3, 4});
    expect_same_steps(tapped, read_steps({path(name)}), 11);
  }
  EXPECT_THAT(output_of({"replay", "f.local", "-e", "c_pairs < 1", "--to", "lammps"}),
              HasSubstr("ITEM: ENTRIES index c_pairs\n"));
}

TEST_F(Lammps, AVariableChoosesTheTimestepsAndClearIsSurvived) {
  const std::string tapped =
      "variable next equal logfreq(2,2,4)\ncompute pe all pe/atom\nfix atoms all smarttap v_next "
      "id c_pe\nrun 20\n";
  output_of(launch({}, tapped + "clear\n" + liquid + tapped));
  std::vector<int64_t> timesteps;
  for (const Step& step : steps_of()) timesteps.push_back(step.info.timestep);
  EXPECT_THAT(timesteps, ElementsAre(2, 4, 8, 16, 2, 4, 8, 16));
}

TEST_F(Lammps, SwapsLeaveTheTrajectoryAloneAndReplayRepeatsThem) {
  // The script waits for a file between its runs, so the swaps fall on known steps.
  const std::string script = R"(
compute pe all pe/atom
dump full all custom 50 full.dump id x vx c_pe
dump_modify full format float %.17g
run 100
shell "until test -e go; do sleep 0.01; done"
run 200
)";
  const auto lammps = start(launch({"--taps", "2", "--every", "50", "--tap", "id,x,vx,c_pe", "-e",
                                    "c_pe > cut", "--set", "cut=-5"},
                                   script));
  wait_until([this] { return stored().size() == 3; });
  output_of({"set", "out", "cut=-4.5"});
  output_of({"swap", "out", "--at-step", "5", "-f",
             write("a.c",
                   "FIELD double e(record r) { return exp(r.vx); } FILTER bool f(record r) { "
                   "return r.x < 2; }")});
  write("go", "");
  ASSERT_EQ(lammps->finish().status, 0);
  std::vector<uint32_t> versions;
  for (const files::StepSummary& step : stored()) versions.push_back(step.version);
  EXPECT_THAT(versions, ElementsAre(1, 1, 1, 2, 2, 3, 3));

  const std::string with_taps = posix::read_file(path("full.dump"));
  ASSERT_EQ(start_program({"mpirun", "-np", "2", "lmp", "-in", "in.test"})->finish().status, 0);
  EXPECT_TRUE(posix::read_file(path("full.dump")) == with_taps);
  output_of({"replay", "full.dump", "--history-from", "out", "--taps", "3", "-o", "again"});
  expect_same_steps(steps_of("again"), steps_of(), 7);
}

TEST_F(Lammps, AnInterruptStoresTheStepsInFlight) {
  const auto lammps = start(launch({"--taps", "2", "--every", "10"},
                                   "run 100\nprint done file ran\nshell \"sleep 600\"\n"));
  wait_until([this] { return std::filesystem::exists(path("ran")) && !stored().empty(); });
  ::kill(lammps->child().pid(), SIGINT);
  EXPECT_EQ(lammps->finish().status, 1);
  EXPECT_EQ(steps_of().size(), 11);
}

TEST_F(Lammps, AnUnknownColumnIsRefusedEarlyOrElseIsAMismatch) {
  const Outcome early = run(launch({"--every", "10", "-e", "c_pe > 0"}, "run 0\n"));
  EXPECT_EQ(early.status, 2);
  EXPECT_FALSE(std::filesystem::exists(path("out")));
  const Outcome late = run(launch({"-e", "c_pe > 0"}, "fix atoms all smarttap 10 id\nrun 10\n"));
  EXPECT_EQ(late.status, 2);
  EXPECT_THAT(late.err, HasSubstr("never fitted"));
  EXPECT_EQ(stored().at(1).records_out, 500);
}

TEST_F(Lammps, AScriptMaySkipSetupMinimizeAndQuit) {
  output_of(launch(
      {"--every", "10", "-e", "id < 9"},
      "run 15\nfix drag all viscous 0.1\nrun 15 pre no post no\nminimize 0 0 13 300\nquit\n"));
  EXPECT_EQ(stored().size(), 5);
}

TEST_F(Lammps, AComputeThatClashesWithTheScriptsIsAnError) {
  const Outcome outcome =
      run(launch({"--every", "10", "--compute", "pe all pe/atom", "--tap", "c_pe"},
                 "compute pe all ke/atom\nrun 0\n"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("needs an ID that the script does not use"));
}

TEST_F(Lammps, AttachesToStagersThatAreRunning) {
  const auto stagers = start_stagers({"-e", "id <= 7"});
  output_of(launch({"--attach", "--every", "10"}, "run 10\n"));
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(steps_of().at(1).table.rows, 7);
}

}  // namespace
}  // namespace jitstager::tests
