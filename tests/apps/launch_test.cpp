#include <unistd.h>

#include <csignal>

#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

class Launch : public Workspace {
 protected:
  Launch() {
    std::filesystem::copy(source_path("tests/formats/dumps/time_units.dump"), path("a.dump"));
  }

  /// The processes whose working directory is this test's.
  size_t processes_left() const {
    return std::ranges::count_if(posix::list_directory("/proc"), [this](const Path& process) {
      std::error_code gone;
      return std::filesystem::read_symlink(process / "cwd", gone) / "" == path("");
    });
  }
};

TEST_F(Launch, WrongCallsAreRefusedBeforeAnythingStarts) {
  write("bad.toml", "stagrs = 2\n");
  write("zero.toml", "\nstagers = 0\n");
  write("in.lj", "");
  const Words replay = {"replay", "a.dump", "-o", "out"};
  const std::vector<std::pair<Words, std::string>> calls = {
      {{"replai"}, "Did you mean 'replay'?"},
      {{"replay", "missing.dump", "-o", "out"}, "cannot read missing.dump"},
      {{"replay", "a.dump"}, "-o"},
      {{"replay", "a.dump", "-o", "a.dump/out"}, "not a directory"},
      {replay + Words{"--tapz", "2"}, "--tapz"},
      {replay + Words{"--taps", "0"}, "--taps"},
      {replay + Words{"--transport", "pigeon"}, "pigeon"},
      {replay + Words{"--tap-memory", "lots"}, "--tap-memory"},
      {replay + Words{"--steps", "9-1"}, "--steps"},
      {replay + Words{"--precision", "x=0"}, "above zero"},
      {replay + Words{"--interface", "none9"}, "no interface 'none9'"},
      {replay + Words{"--provider", "none9"}, "no provider 'none9'"},
      {replay + Words{"-f", "missing.c"}, "missing.c"},
      {replay + Words{"-e", "x >"}, "expected expression"},
      {replay + Words{"-e", "typ == 1"}, "Did you mean 'type'?"},
      {replay + Words{"-e", "x > 1", "--set", "cut=1"}, "no PARAM called 'cut'"},
      {replay + Words{"-e", "x > 1", "--stream", "ions"}, "no stream 'ions'"},
      {replay + Words{"--fields", "id,vx"}, "'vx'"},
      {replay + Words{"--config", "bad.toml"},
       "bad.toml, line 1: unknown key 'stagrs'. Did you mean 'stagers'?"},
      {replay + Words{"--config", "zero.toml"}, "zero.toml, line 2"},
      {{"run", "-o", "out", "--", "no-such-program"}, "no-such-program"},
      {{"run", "-o", "out", "-e", "1 < x < 2", "--", "true"}, "chain"},
      {{"ls", "out"}, "no run at out"}};
  for (const auto& [call, cause] : calls) {
    const Outcome outcome = run(call);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(path("out"))) << cause;
  }
}

TEST_F(Launch, OutputIsNeverOverwrittenUnasked) {
  const Words replay = {"replay", "a.dump", "-o", "out"};
  output_of(replay);
  write("out/notes.txt", "mine");
  EXPECT_EQ(run(replay).status, 2);
  EXPECT_EQ(run({"replay", "out", "-o", "out", "--overwrite"}).status, 2);
  EXPECT_EQ(run({"replay", "a.dump", "--to", "lammps", "-o", "a.dump", "--overwrite"}).status, 2);
  std::filesystem::copy(path("a.dump"), path("series.10"));
  EXPECT_THAT(run({"replay", "series.*", "--to", "lammps", "-o", "series.10", "--overwrite"}).err,
              HasSubstr("would replace the input"));
  EXPECT_EQ(run({"export", "out", "--to", "csv", "-o", "a.dump"}).status, 2);
  output_of(replay + Words{"--append", "--transport", "file"});
  EXPECT_EQ(steps_of().size(), 4);
  output_of(replay + Words{"--overwrite", "--steps", "0"});
  EXPECT_EQ(steps_of().size(), 1);
  EXPECT_EQ(posix::read_file(path("out/notes.txt")), "mine");
}

TEST_F(Launch, TheCommandLineWinsOverAConfigurationAsWindowsSavesIt) {
  std::filesystem::create_directory(path("Übung 1"));
  write("Übung 1/a.c",
        "\xef\xbb\xbfPARAM int n = 9, m = 9;\r\nFILTER bool f(record r) {\r\n\treturn r.id == n + "
        "m; // \xb5m\r\n}");
  write("Übung 1/run.toml",
        "\xef\xbb\xbf"
        "f = 'a.c'\r\nfields = ['id']\r\nto = 'lammps'\r\nevery = 5\r\ntap_memory = "
        "'1MiB'\r\n[set]\r\nn = 1\r\nm = 0");
  EXPECT_EQ(output_of({"replay", "a.dump", "--config", "Übung 1/run.toml", "--to", "csv", "--set",
                       "m=1"}),
            "step,timestep,id\n0,0,2\n1,10,2\n");
}

TEST_F(Launch, TheNullTransportStoresNothing) {
  output_of({"replay", "a.dump", "--transport", "null", "-o", "out"});
  EXPECT_THAT(posix::list_directory(path("out")), ElementsAre(Path(path("out/journal"))));
}

TEST_F(Launch, RunGivesTheProgramItsDirectoryAndReportsItsFailure) {
  EXPECT_EQ(output_of({"run", "-o", "out", "--", "printenv", "JITSTAGER_OUT"}), path("out") + "\n");
  const Outcome failed = run({"run", "-o", "out", "--stagers", "2", "--", "false"});
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, HasSubstr("false ended with status 1"));
}

TEST_F(Launch, AStepThatCannotBeWrittenIsNamedAndHarmsNoOther) {
  const auto stagers = start_stagers({});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  std::filesystem::create_directory(path("out/.live/atoms_000001.part"));
  simulation.step();
  simulation.close();
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("step 1 of 'atoms' cannot be stored"));
  output_of({"recover", "out"});
  EXPECT_EQ(steps_of().size(), 2);
  EXPECT_TRUE(Json::parse(output_of({"ls", "out", "--json"}))["gaps"].empty());
}

class Signalled : public Launch, public ::testing::WithParamInterface<int> {};

TEST_P(Signalled, ALauncherLeavesWholeStepsAndNoProcess) {
  const auto replay = start({"replay", "a.dump", "--loop", "100000", "--interval", "0.01", "--taps",
                             "2", "--stagers", "2", "-o", "out"});
  wait_until([this] { return stored().size() >= 3; });
  ::kill(replay->child().pid(), GetParam());
  EXPECT_EQ(replay->finish().status, GetParam() == SIGKILL ? 128 + SIGKILL : 1);
  wait_until([this] { return processes_left() == 0; });
  EXPECT_EQ(steps_of().size(), stored().back().step + 1);
  EXPECT_FALSE(std::filesystem::exists(path("out/.live")));
  EXPECT_FALSE(std::filesystem::exists(path("out/spill")));
}

INSTANTIATE_TEST_SUITE_P(Signals, Signalled, ::testing::Values(SIGINT, SIGTERM, SIGKILL));

TEST_F(Launch, ReportSumsUpTheSteps) {
  output_of({"replay", "a.dump", "-e", "id == 1", "-o", "out"});
  const Json stream = Json::parse(output_of({"report", "out", "--json"}))["streams"][0];
  EXPECT_EQ(stream["records_in"], 4);
  EXPECT_EQ(stream["records_out"], 2);
  EXPECT_EQ(stream["bytes_moved"], 2 * 36);
  EXPECT_GE(stream["timing"]["time_to_data"]["total"], stream["timing"]["stored"]["total"]);
  EXPECT_GT(stream["timing"]["stored"]["total"], 0);
  EXPECT_THAT(output_of({"report", "out"}), HasSubstr("atoms: 2 steps, kept 2 of 4 records (50%)"));
}

}  // namespace
}  // namespace jitstager::tests
