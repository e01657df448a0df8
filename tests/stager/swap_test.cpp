#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>

#include "formats/files/stored_step.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using ::testing::Each;
using ::testing::Field;

class Swap : public Workspace {
 protected:
  std::unique_ptr<Process> launch(const Words& options, int stagers = 1) const {
    return start_stagers(options + Words{"--when-late", "wait"}, stagers);
  }

  /// Each step as "version: ids".
  Words outcome() const {
    Words lines;
    const auto summaries = stored();
    for (const Step& step : steps_of())
      lines.push_back(fmt::format("{}: {}", summaries.at(lines.size()).version,
                                  fmt::join(step.column("id"), " ")));
    return lines;
  }
};

TEST_F(Swap, RanksThatAreStepsApartChangeAtOneStep) {
  const auto stagers = launch({"-e", "id % 10 == 1"}, 2);
  Simulation simulation(3);
  simulation.step();
  simulation.step_on(1);
  simulation.step_on(1);
  EXPECT_EQ(output_of({"swap", "out", "-e", "id % 10 == 2"}), "atoms: operator 2 from step 3\n");
  for (const int rank : {0, 0, 2, 2}) simulation.step_on(rank);
  simulation.step();
  simulation.close();
  EXPECT_THAT(outcome(), ElementsAre("1: 1 11 21", "1: 1 11 21", "1: 1 11 21", "2: 2 12 22"));
  EXPECT_THAT(stored(), Each(Field(&files::StepSummary::placement, "tap")));
}

TEST_F(Swap, SetCompilesNothingAndEachStepRecordsItsValues) {
  const std::string source =
      "PARAM int n = 1;\nPARAM double unused = 0.5;\nFILTER bool f(record r) { return r.id == n; "
      "}\n";
  const auto stagers = launch({"-f", write("a.c", source)});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  std::filesystem::remove_all(path("cache"));
  output_of({"set", "out", "n=4"});
  simulation.step();
  simulation.close();
  EXPECT_FALSE(std::filesystem::exists(path("cache")));
  EXPECT_THAT(outcome(), ElementsAre("1: 1", "2: 4"));
  const files::StepHeader header =
      files::read_step_header({path("out/atoms_000001.h5")}, "atoms", 1);
  EXPECT_EQ(header.version.op.source, source);
  EXPECT_EQ(header.summary.parameters,
            (std::map<std::string, std::string>{{"n", "4"}, {"unused", "0.5"}}));
}

TEST_F(Swap, WhatIsRefusedChangesNothing) {
  const auto stagers = launch({"-e", "id == n", "--set", "n=1"});
  Simulation simulation(2);
  simulation.step();
  const std::vector<std::pair<Words, std::string>> refusals = {
      {{"swap", "out", "-e", "id >"}, "-e:1:5: error"},
      {{"swap", "out", "-e", "idd > 1"}, "Did you mean 'id'?"},
      {{"swap", "out", "-e", "1", "--stream", "atom"}, "Did you mean 'atoms'?"},
      {{"swap", "out", "-e", "1", "--at-step", "0"}, "already begun"},
      {{"swap", "out", "-e", "1", "--ranks", "2"}, "no rank 2"},
      {{"swap", "out", "-e", "1", "--ranks", "1", "--fields", "x"}, "same columns"},
      {{"swap", "out", "--to-version", "9"}, "no version 9"},
      {{"set", "out", "m=1"}, "no PARAM called 'm'"},
      {{"set", "out", "n=one"}, "cannot hold 'one'"}};
  for (const auto& [command, message] : refusals) {
    const Outcome refused = run(command);
    EXPECT_EQ(refused.status, 2) << message;
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
  simulation.step();
  simulation.close();
  EXPECT_THAT(outcome(), ElementsAre("1: 1", "1: 1"));
}

TEST_F(Swap, RanksFieldsLaterStepsAndOldVersions) {
  const auto stagers = launch({"-e", "id % 10 == 1"}, 2);
  Simulation simulation(3);
  simulation.step();
  output_of({"swap", "out", "--to-version", "1", "--at-step", "4"});
  output_of({"swap", "out", "-e", "id % 10 == 5", "--ranks", "1-2"});
  simulation.step();
  EXPECT_THAT(run({"swap", "out", "--fields", "id"}).err,
              HasSubstr("operator 2 still takes over at step 4"));
  simulation.step();
  output_of(
      {"swap", "out", "-f",
       write("a.c",
             "FIELD int n(record r) { return 1; } FILTER bool f(record r) { return r.id == 7; }")});
  simulation.step();
  simulation.step();
  simulation.close();
  EXPECT_THAT(outcome(),
              ElementsAre("1: 1 11 21", "3: 1 15 25", "4: 1 15 25", "5: 7", "2: 1 11 21"));
  EXPECT_THAT(column_names(steps_of().at(2).table.schema), ElementsAre("id"));
  EXPECT_THAT(column_names(steps_of().at(3).table.schema), ElementsAre("id", "x", "n"));
  EXPECT_THAT(output_of({"ls", "out"}),
              HasSubstr("operator 3 from step 1: -e 'id % 10 == 1'; ranks 1-2: -e 'id % 10 == 5'"));
}

TEST_F(Swap, ConcurrentSwapsGetOneOrderWhileStepsFlow) {
  const auto stagers = start_stagers({"-e", "id == 1"}, 2);
  Simulation simulation(2);
  simulation.step();
  simulation.flush();
  std::map<int, std::unique_ptr<Process>> swaps;
  for (int id = 2; id <= 6; ++id)
    swaps[id] = start({"swap", "out", "-e", fmt::format("id == {}", id), "--json"});
  std::map<uint32_t, double> id_of_version{{1, 1}};
  for (const auto& [id, swap] : swaps) {
    for (; !swap->child().wait_for(0); simulation.flush()) simulation.step();
    id_of_version[Json::parse(swap->finish().out)["changes"][0]["version"]] = id;
  }
  simulation.step();
  simulation.close();
  EXPECT_EQ(id_of_version.size(), 6);
  const auto summaries = stored();
  const auto steps = steps_of();
  for (size_t s = 0; s < steps.size(); ++s) {
    EXPECT_EQ(steps[s].info.timestep, 100 * s);
    EXPECT_THAT(steps[s].column("id"), ElementsAre(id_of_version.at(summaries.at(s).version)));
  }
  EXPECT_EQ(summaries.back().version, 6);
}

TEST_F(Swap, MendsAMismatch) {
  const auto stagers = launch({"-e", "c_pe > 0"});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  EXPECT_THAT(stagers->errors_so_far(), HasSubstr("stored unfiltered"));
  output_of({"swap", "out", "-e", "id == 3"});
  simulation.step();
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_THAT(outcome(), ElementsAre("1: 1 2 3 4 5 6 7 8 9 10", "2: 3"));
}

TEST_F(Swap, BeforeAnyTapHasOpenedAppliesFromTheFirstStep) {
  const auto stagers = launch({"-e", "id == 1"});
  output_of({"swap", "out", "-e", "id == 2"});
  Simulation(1).step();
  EXPECT_THAT(outcome(), ElementsAre("2: 2"));
}

TEST_F(Swap, WatchSwapsOnEachSave) {
  const auto stagers = launch({});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  const auto save = [this](const char* test) {
    write("a.c", fmt::format("FILTER bool f(record r) {{ return {}; }}", test));
  };
  const auto wait_for_version = [this](int version) {
    wait_until([&] {
      return Json::parse(output_of({"status", "out", "--json"}))["streams"][0]["operator"] ==
             version;
    });
  };
  save("r.id == 2");
  const auto watcher = start({"swap", "out", "-f", "a.c", "--watch"});
  wait_for_version(2);
  simulation.step();
  save("r.id ==");
  wait_until(
      [&] { return watcher->errors_so_far().find("expected expression") != std::string::npos; });
  save("r.id == 3");
  wait_for_version(3);
  simulation.step();
  simulation.close();
  EXPECT_EQ(watcher->finish().status, 0);
  EXPECT_THAT(outcome(), ElementsAre(::testing::_, "2: 2", "3: 3"));
}

TEST_F(Swap, ASilentTapAbortsIt) {
  write("a.dump", "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: ATOMS id\n1\n2\n");
  const auto replay = start({"replay", "a.dump", "--follow", "-e", "id == 1", "-o", "out"});
  wait_until([this] { return !stored().empty(); });
  ::kill(replay->child().pid(), SIGSTOP);
  const Outcome refused = run({"swap", "out", "-e", "id == 2"});
  ::kill(replay->child().pid(), SIGCONT);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("rank 0 of 'atoms' did not answer"));
  EXPECT_EQ(output_of({"swap", "out", "-e", "id == 2"}), "atoms: operator 2 from step 1\n");
  replay->child().signal(SIGINT);
  EXPECT_EQ(replay->finish().status, 0);
}

TEST_F(Swap, IsRefusedWhileTapsSpillSoThatTheirStepsStayRecoverable) {
  const auto stagers = launch({"-e", "id == 1"});
  Simulation other(1, "other");  // It keeps the stagers going.
  Simulation simulation(1);
  std::filesystem::create_directory(path("out/.live/atoms_000000.part"));
  simulation.step();
  simulation.flush();
  const Outcome refused = run({"swap", "out", "-e", "id == 2", "--stream", "atoms"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("cannot be reached"));
  simulation.step();
  simulation.close();
  other.close();
  stagers->finish();
  output_of({"recover", "out"});
  EXPECT_THAT(outcome(), ElementsAre("1: 1", "1: 1"));
}

TEST_F(Swap, AppendResumesTheSwappedOperatorUnlessTheSnippetChanged) {
  for (const char* filter : {"id == 1", "id == 1", "id == 3"}) {
    const auto stagers = launch({"-e", filter, "--append"});
    Simulation simulation(1);
    simulation.step();
    simulation.flush();
    if (stored().size() == 1) output_of({"swap", "out", "-e", "id == 2"});
    simulation.close();
    stagers->finish();
  }
  EXPECT_THAT(outcome(), ElementsAre("1: 1", "2: 2", "3: 3"));
}

}  // namespace
}  // namespace jitstager::tests
