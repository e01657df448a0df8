// Real processes that are killed, frozen, cut off or short of room.
#include <csignal>

#include "formats/wire/messages/block.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using ::testing::IsEmpty;

std::vector<int64_t> counting(int64_t first, int64_t end, int64_t by = 1) {
  std::vector<int64_t> values;
  for (int64_t value = first; value < end; value += by) values.push_back(value);
  return values;
}

class Faults : public Workspace {
 protected:
  static Words ticker(int rank, int ranks, int first, int end, const char* records = "100") {
    return {posix::installed_path("libexec/jitstager-ticker"),
            std::to_string(rank),
            std::to_string(ranks),
            std::to_string(first),
            std::to_string(end),
            records,
            "0.01",
            "5"};
  }

  void kill(Process& process) const {
    process.child().signal(SIGKILL);
    process.finish();
    wire::RunDirectory(path("out")).remove_contact();
  }

  std::vector<int64_t> timesteps() const {
    std::vector<int64_t> all;
    for (const Step& step : steps_of()) all.push_back(step.info.timestep);
    return all;
  }

  Json listing() const { return Json::parse(output_of({"ls", "out", "--json"})); }
  bool has_spilled() const { return !wire::spill_files(path("out/spill")).empty(); }

  /// Runs a script as root of new namespaces, with $J the command and $TICKER the workload.
  Outcome in_namespaces(const std::string& script) const {
    return start_program({"env", "J=" + posix::installed_path("bin/jitstager").string(),
                          "TICKER=" + ticker(0, 0, 0, 0)[0], "JITSTAGER_OUT=" + path("out"),
                          "unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork",
                          "--kill-child", "--mount-proc", "bash", "-euc", helpers + script})
        ->finish();
  }

  static inline const std::string helpers = R"(
    PATH=$PATH:/usr/sbin:/sbin
    ip link set lo up
    await() { for _ in $(seq 6000); do if eval "$1"; then return; fi; sleep 0.01; done; exit 99; }
    # A second host, `far`, which sees none of our processes.
    link_hosts() {
      mount -t tmpfs tmpfs /run
      ip netns add far
      ip link add name near0 type veth peer name far0 netns far
      ip address add 10.77.0.1/24 dev near0
      ip link set near0 up
      ip -n far address add 10.77.0.2/24 dev far0
      ip -n far link set far0 up
      ip -n far link set lo up
    }
    far() { ip netns exec far unshare --pid --fork --mount-proc "$@"; }
  )";
};

class Restarts : public Faults, public ::testing::WithParamInterface<const char*> {};

TEST_P(Restarts, OtherStagersResumeWithTheSameOperatorAndCollectTheBacklog) {
  const Words options = {"--when-late", "wait",        "--transport",
                         GetParam(),    "--spill-dir", path("local")};
  auto stagers = start_stagers(options + Words{"-e", "id == 1"});
  Simulation simulation(3);
  output_of({"swap", "out", "-e", "x > global_quantile(x, 0.9)"});
  const auto run_steps = [&simulation](int count) {
    for (int step = 0; step < count; ++step) simulation.step();
    simulation.flush();
  };
  run_steps(2);
  kill(*stagers);
  run_steps(3);
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_THAT(smarttap_warning(simulation.tap(rank)), HasSubstr("is spilled"));
  // The new stagers store the whole steps themselves. Rank 0 must bring this one from its file.
  simulation.step_on(0);
  smarttap_flush(simulation.tap(0));
  stagers = start_stagers(options + Words{"--append", "-e", "id == 2"}, 2);
  simulation.step_on(1);
  simulation.step_on(2);
  wait_until([&] { return stored().size() == 6; });
  run_steps(2);
  simulation.close();
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("have been running operator 2, so that stays"));
  EXPECT_EQ(timesteps(), counting(0, 800, 100));
  for (const Step& step : steps_of()) EXPECT_THAT(step.column("id"), ElementsAre(28, 29, 30));
  EXPECT_EQ(stored().back().placement, "tap");
  EXPECT_EQ(stored().back().transport, GetParam() == std::string("auto") ? "mapped" : "fabric");
  EXPECT_EQ(listing()["spilled_steps"], 0);
  EXPECT_THAT(listing()["gaps"], IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Transports, Restarts, ::testing::Values("auto", "fabric"),
                         [](const auto& test) { return test.param; });

TEST_F(Faults, ARankThatNeverReachedTheOldStagersTakesUpTheOthersNumbers) {
  auto stagers = start_stagers({"--when-late", "wait"});
  const auto early = start_program(ticker(0, 2, 0, 100000));
  wait_until(
      [&] { return Json::parse(output_of({"status", "out", "--json"}))["streams"].size() == 1; });
  kill(*stagers);
  wait_until([&] { return !early->output_so_far().empty(); });
  early->child().signal(SIGSTOP);
  stagers = start_stagers({"--append"});
  const auto late = start_program(ticker(1, 2, 0, 3));
  wait_until(
      [&] { return Json::parse(output_of({"status", "out", "--json"}))["streams"][0]["open"]; });
  early->child().signal(SIGCONT);
  EXPECT_EQ(late->finish().status, 0);
  EXPECT_EQ(timesteps(), counting(0, 3));
}

TEST_F(Faults, RanksOfANewSimulationAllNumberTheirStepsAfterUnevenSpills) {
  auto stagers = start_stagers({"--connect-timeout", "1"});
  stagers->child().signal(SIGKILL);
  stagers->finish();
  for (const auto& [first, ends] : {std::pair(0, std::array{4, 2}), {100, {103, 103}}}) {
    const auto zero = start_program(ticker(0, 2, first, ends[0]));
    EXPECT_EQ(start_program(ticker(1, 2, first, ends[1]))->finish().status, 0);
    EXPECT_EQ(zero->finish().status, 0);
  }
  output_of({"recover", "out"});
  EXPECT_THAT(timesteps(), ElementsAre(0, 1, 100, 101, 102));
}

TEST_F(Faults, ATapThatCannotMakeALinkSpillsAndCloses) {
  const auto stagers = start_stagers({});
  const Outcome tap = start_program(Words{"env", "FI_PROVIDER=udp"} + ticker(0, 1, 0, 3))->finish();
  EXPECT_EQ(tap.status, 0);
  EXPECT_THAT(tap.err, HasSubstr("no provider"));
  EXPECT_EQ(listing()["spilled_steps"], 3);
}

TEST_F(Faults, TapsOfAnOverwrittenRunKeepOutOfTheNewOne) {
  auto stagers = start_stagers({});
  const auto old = start_program(ticker(0, 1, 0, 100000));
  wait_until([&] { return !old->output_so_far().empty(); });
  old->child().signal(SIGSTOP);
  kill(*stagers);
  stagers = start_stagers({"--overwrite"});
  old->child().signal(SIGCONT);
  wait_until([&] { return old->errors_so_far().find("overwritten") != std::string::npos; });
  EXPECT_EQ(start_program(ticker(0, 1, 1000, 1003))->finish().status, 0);
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(timesteps(), counting(1000, 1003));
}

TEST_F(Faults, StagersThatWaitForALostTapRewindForItsRestart) {
  const auto stagers = start_stagers({"--append", "--rewind", "--on-tap-loss", "wait"});
  const auto tap = start_program(ticker(0, 1, 0, 100000));
  wait_until([&] { return !tap->output_so_far().empty(); });
  tap->child().signal(SIGKILL);
  wait_until(
      [&] { return !Json::parse(output_of({"status", "out", "--json"}))["streams"][0]["open"]; });
  EXPECT_EQ(start_program(ticker(0, 1, 2, 4))->finish().status, 0);
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(timesteps(), counting(0, 4));
}

TEST_F(Faults, TapsComeBackToStagersThatThaw) {
  const auto stagers = start_stagers({"--connect-timeout", "3", "--on-tap-loss", "wait"});
  Simulation simulation(2);
  simulation.step();
  simulation.flush();
  stagers->child().signal(SIGSTOP);
  for (int step = 0; step < 3; ++step) simulation.step();
  simulation.flush();
  EXPECT_TRUE(has_spilled());
  stagers->child().signal(SIGCONT);
  simulation.step();
  wait_until([&] { return stored().size() == 5 && !has_spilled(); });
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(timesteps(), counting(0, 500, 100));
}

class WhenFull : public Faults {
 protected:
  /// Seven steps. While the stagers are frozen, one fills the taps and four find them full.
  Outcome run_with(const Words& options) {
    const auto stagers = start_stagers(options + Words{"--tap-memory", "1"});
    Simulation simulation(2);
    simulation.step();
    simulation.flush();
    stagers->child().signal(SIGSTOP);
    for (int step = 0; step < 5; ++step) simulation.step();
    if (options[1] == "spill")
      wait_until([&] { return wire::spill_files(path("out/spill"))["atoms"].size() == 4; });
    stagers->child().signal(SIGCONT);
    simulation.flush();
    wait_until([&] { return !has_spilled(); });
    simulation.step();
    simulation.close();
    return stagers->finish();
  }
};

TEST_F(WhenFull, SpillGoesOnWithoutTheStagersAndSendsLater) {
  for (const char* transport : {"auto", "fabric"}) {
    EXPECT_EQ(run_with({"--when-full", "spill", "--transport", transport}).status, 0);
    EXPECT_EQ(timesteps(), counting(0, 700, 100));
    for (const Step& step : steps_of()) EXPECT_EQ(step.column("x").at(19), 10);
    EXPECT_FALSE(has_spilled());
    std::filesystem::remove_all(path("out"));
  }
}

TEST_F(WhenFull, DropRecordsTheGapsAndIsNoFailure) {
  const Outcome outcome = run_with({"--when-full", "drop"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("--when-full says drop"));
  EXPECT_THAT(timesteps(), ElementsAre(0, 100, 600));
  const Json gaps = listing()["gaps"];
  ASSERT_EQ(gaps.size(), 4);
  EXPECT_EQ(gaps[0]["timestep"], 200);
}

TEST_F(Faults, AKilledTapIsNamedAndTheStagersEndOrWait) {
  for (const std::string choice : {"end", "wait"}) {
    const auto stagers = start_stagers({"--on-tap-loss", choice, "--overwrite"});
    const auto first = start_program(ticker(0, 2, 0, 100000));
    const auto second = start_program(ticker(1, 2, 0, 100000));
    wait_until([&] { return !second->output_so_far().empty(); });
    second->child().signal(SIGKILL);
    wait_until([&] {
      return first->errors_so_far().find("rank 1 of 'atoms' is lost") != std::string::npos;
    });
    first->child().signal(SIGKILL);
    first->finish();
    const size_t whole = stored().size();
    EXPECT_GE(whole, 5);
    if (choice == "wait") {
      EXPECT_EQ(start_program(ticker(0, 1, 1000, 1002))->finish().status, 0);
    }
    const Outcome outcome = stagers->finish();
    EXPECT_EQ(outcome.status, choice == "end" ? 1 : 0);
    EXPECT_THAT(outcome.err, HasSubstr("rank 1 of 'atoms' is lost"));
    EXPECT_EQ(steps_of().size(), whole + (choice == "end" ? 0 : 2));
    output_of({"verify", "out"});
  }
}

TEST_F(Faults, AfterEverythingIsKilledARestartFromACheckpointRewinds) {
  auto stagers = start_stagers({"-e", "id < 0"});
  output_of({"swap", "out", "-e", "id <= t && !kept_before(id)"});
  const auto tap = start_program(ticker(0, 1, 0, 100000));
  wait_until([&] { return stored().size() >= 12; });
  tap->child().signal(SIGKILL);
  kill(*stagers);
  tap->finish();
  output_of({"verify", "out"});

  stagers = start_stagers({"-e", "id < 0", "--append", "--rewind", "--when-late", "wait"});
  EXPECT_EQ(start_program(ticker(0, 1, 10, 15))->finish().status, 0);
  EXPECT_THAT(stagers->finish().err,
              HasSubstr("gone back to timestep 10, which supersedes its steps 10 to"));
  // The ids that only superseded steps kept are kept again.
  EXPECT_EQ(timesteps(), counting(0, 15));
  for (const Step& step : steps_of())
    EXPECT_THAT(step.column("id"), ElementsAre(step.info.timestep));
  const Json steps = listing()["steps"];
  EXPECT_FALSE(steps[9]["superseded"]);
  EXPECT_TRUE(steps[10]["superseded"]);
  EXPECT_EQ(std::ranges::count(output_of({"export", "out", "--to", "csv"}), '\n'), 16);
  EXPECT_EQ(std::ranges::count(output_of({"export", "out", "--to", "csv", "--superseded"}), '\n'),
            steps.size() + 1);
}

TEST_F(Faults, SpilledStepsRewindTooButNotPastAResetOfTheTimestep) {
  const auto launch = [&](int first, int end, const Words& options) {
    output_of(Words{"run", "-o", "out", "--transport", "file", "--append"} + options + Words{"--"} +
              ticker(0, 1, first, end));
  };
  launch(5, 8, {});
  launch(0, 3, {});
  launch(0, 2, {"--rewind"});
  EXPECT_THAT(timesteps(), ElementsAre(5, 6, 7, 0, 1));
}

class LateStagers : public Faults, public ::testing::WithParamInterface<bool> {};

// The parameter says whether the stagers can see the spill files, or must be sent them.
TEST_P(LateStagers, RewindForARestartThatHasSpilledBeforeTheyCame) {
  auto stagers = start_stagers({"--connect-timeout", "3"});
  {
    Simulation first(2);
    for (int step = 0; step < 3; ++step) first.step();
  }
  const wire::RunDirectory directory(path("out"));
  wire::Contact stale = directory.read_contact().value();
  kill(*stagers);
  if (!GetParam()) stale.settings.spill_directory = path("local");
  directory.write_contact(stale);
  Simulation second(2);
  second.step();
  second.flush();
  directory.remove_contact();
  stagers = start_stagers({"--append", "--rewind"});
  second.step();
  wait_until([&] { return stored().size() == 5; });
  second.close();
  EXPECT_THAT(stagers->finish().err, HasSubstr("supersedes its steps 0 to 2"));
  EXPECT_THAT(timesteps(), ElementsAre(0, 100));
}

INSTANTIATE_TEST_SUITE_P(Spills, LateStagers, ::testing::Bool());

TEST_F(Faults, SpillsThatALaterSimulationCouldNotSeeAreStoredUnderNewNumbers) {
  const auto spill_unseen = [&](int first, int end) {
    wire::RunDirectory(path("out"))
        .write_contact(
            {.settings = {.transport = wire::Transport::file, .spill_directory = path("node")},
             .fixed_schedules = {{"", {0, {wire::Version{}}}}}});
    ::setenv("JITSTAGER_OUT", path("out").c_str(), 1);
    EXPECT_EQ(start_program(ticker(0, 1, first, end))->finish().status, 0);
  };
  std::filesystem::create_directories(path("out/.live"));
  spill_unseen(10, 13);
  output_of(Words{"run", "-o", "out", "--append", "--"} + ticker(0, 1, 20, 22));
  const Outcome outcome = run({"recover", "out", "--spill-dir", "node"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("timestep 10 of 'atoms' was spilled as step 0"));
  EXPECT_THAT(timesteps(), ElementsAre(20, 21, 10, 11, 12));
  EXPECT_FALSE(std::filesystem::exists(path("node")));
}

TEST_F(Faults, ATapDoesNotOverwriteAnEarlierSimulationsSpillFile) {
  auto stagers = start_stagers({"--connect-timeout", "3"});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  const Path taken = wire::spill_file(path("out/spill"), "atoms", 0, 1);
  std::filesystem::create_directories(taken.parent_path());
  wire::write_spill_file(taken, {{.stream = "atoms", .step = 1, .info = {.timestep = 7}}});
  kill(*stagers);
  simulation.step();
  simulation.close();
  EXPECT_EQ(listing()["spilled_steps"], 2);
  output_of({"recover", "out"});
  EXPECT_THAT(timesteps(), ElementsAre(0, 100, 7));
}

TEST_F(Faults, InOrderWritesBlocksAsTheyComeAndSoHoldsFew) {
  constexpr int block_bytes = 5 * 16;
  for (const auto& [schedule, held] : {std::pair("drain", 6), std::pair("in-order", 2)}) {
    const auto stagers = start_stagers(
        {"--overwrite", "--schedule", schedule, "--max-delay", "100", "--transport", "fabric",
         "--placement", "tap", "--when-late", "wait", "-e", "id % 2", "--tag", "x"},
        2);
    Simulation simulation(12);
    // Neither a flush nor a close, which would have the blocks pulled at once.
    for (size_t step = 1; step <= 3; ++step) {
      simulation.step();
      wait_until([&] { return stored().size() == step; });
    }
    EXPECT_EQ(Json::parse(output_of({"status", "out", "--json"}))["peak_memory"],
              held * block_bytes);
    simulation.close();
    EXPECT_EQ(stagers->finish().status, 0);
    const std::vector<int64_t> odd = counting(1, 120, 2);
    for (const Step& step : steps_of())
      EXPECT_EQ(step.column("id"), std::vector<double>(odd.begin(), odd.end()));
    output_of({"verify", "out"});
  }
}

TEST_F(Faults, VerifyFindsAFlippedByteAnywhereAndAMissingFile) {
  for (const char* compression : {"none", "zstd"}) {
    output_of(Words{"run", "-o", "out", "--overwrite", "--compress", compression, "--"} +
              ticker(0, 1, 0, 2, "1000"));
    EXPECT_THAT(output_of({"verify", "out"}),
                HasSubstr("checked 2 steps and 0 spill files: 0 problems"));
    const std::string sound = posix::read_file(path("out/atoms_000001.h5"));
    for (size_t at = 0; at < sound.size(); at += sound.size() / 11) {
      std::string damaged = sound;
      damaged[at] ^= 16;
      write("out/atoms_000001.h5", damaged);
      const Outcome outcome = run({"verify", "out"});
      EXPECT_EQ(outcome.status, 1) << at;
      EXPECT_THAT(outcome.err, HasSubstr("atoms_000001.h5"));
    }
  }
  std::filesystem::remove(path("out/atoms_000001.h5"));
  EXPECT_THAT(run({"verify", "out"}).err, HasSubstr("was stored, but is gone"));
}

TEST_F(Faults, ARankThatNeverOpensIsNamed) {
  const auto stagers = start_stagers({"--connect-timeout", "3"}, 2);
  const Outcome tap = start_program(ticker(0, 2, 0, 2))->finish();
  EXPECT_THAT(tap.err, HasSubstr("they wait for rank 1 to open the stream"));
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 never opened 'atoms'"));
}

TEST_F(Faults, AFullDiskIsNamedAndHarmsNothingStored) {
  const Outcome outcome = in_namespaces(R"(
    mkdir out && mount -t tmpfs -o size=1m tmpfs out
    $J run -o out --spill-dir elsewhere -- $TICKER 0 1 0 20 5000 0 5 && exit 98
    $J verify out
    mount --options-mode ignore -o remount,size=20m out
    $J recover out
    $J verify out
  )");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
  EXPECT_THAT(outcome.out, HasSubstr("checked 20 steps and 0 spill files: 0 problems, 0 gaps"));
}

TEST_F(Faults, ASimulationOutlivesAFullSpillDiskAndLearnsWhatIsLost) {
  const Outcome outcome = in_namespaces(R"(
    mkdir out && mount -t tmpfs -o size=1m tmpfs out
    $J run -o out -- $TICKER 0 1 0 40 5000 0 5 && exit 98
    $J verify out
  )");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err,
              HasSubstr("timestep 39 of stream 'atoms' is dropped, as it could not be spilled"));
}

TEST_F(Faults, AnUnwritableOutputIsRefused) {
  const Outcome outcome =
      in_namespaces("mkdir out && mount -t tmpfs -o ro tmpfs out && $J stage -o out");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("Read-only file system"));
}

TEST_F(Faults, TapsOnAnotherHostWithAnotherClockAreReadOverASlowLink) {
#ifndef JITSTAGER_SANITIZED  // Sanitizers and libfaketime cannot share a process.
  ::setenv("SKEWED", "env FAKETIME_DONT_FAKE_MONOTONIC=1 faketime -f -1h", 1);
#endif
  const Outcome outcome = in_namespaces(R"(
    link_hosts
    ip netns exec far tc qdisc add dev far0 root tbf rate 20mbit burst 16k latency 200ms
    $J stage -o out --interface near0 -e 'id > global_quantile(id, 0.5)' --when-late wait &
    await 'test -e out/.live/contact'
    far $J status out
    far ${SKEWED:-} $TICKER 0 1 0 3 20000 0 1
    wait $!
  )");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  ASSERT_EQ(stored().size(), 3);
  for (const files::StepSummary& step : stored()) {
    EXPECT_EQ(step.transport, "fabric");
    EXPECT_EQ(step.records_out, 10000);
    EXPECT_THAT(step.timing->time_to_data, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(600)));
  }
}

TEST_F(Faults, ACutLinkMakesTapsSpillUntilItIsBack) {
  const Outcome outcome = in_namespaces(R"(
    link_hosts
    $J stage -o out --interface near0 --connect-timeout 3 --on-tap-loss wait 2>stagers &
    staging=$!
    await 'test -e out/.live/contact'
    far $TICKER 0 1 0 100000 100 0.02 5 &
    await 'test -e out/atoms_000005.h5'
    ip link set near0 down
    await 'grep -q "rank 0 of .atoms. is lost" stagers && test -d out/spill'
    stored=$(ls out/*.h5 | wc -l)
    ip link set near0 up
    await '(($(ls out/*.h5 | wc -l) > stored + 200))'
    kill $staging
    wait $staging
  )");
  EXPECT_EQ(outcome.status, 0) << outcome.err << posix::read_file(path("stagers"));
  EXPECT_THAT(outcome.err, HasSubstr("stager 0"));
  EXPECT_EQ(timesteps(), counting(0, static_cast<int64_t>(stored().size())));
}

TEST_F(Faults, AProviderThatIsNotThereIsRefusedAndNotReplaced) {
  const Outcome outcome = run({"stage", "-o", "out", "--provider", "verbs"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("no provider 'verbs'"));
}

}  // namespace
}  // namespace jitstager::tests
