// Subscribers and chained services, beside real stagers.
#include <fmt/format.h>
#include <smartsub.h>
#include <sys/inotify.h>

#include <csignal>
#include <numeric>

#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/live/subscription.hpp"
#include "stager/run/run_state.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

class Subscribers : public Workspace {
 protected:
  using Handle = std::unique_ptr<smartsub, decltype(&smartsub_close)>;

  /// Returns a subscription that the stagers have seen, so that they cache steps for it.
  Handle attach(const char* filter, int rank = 0, int ranks = 1, bool latest = false) const {
    smartsub* sub = nullptr;
    EXPECT_EQ(smartsub_open(&sub, path("out").c_str(), "atoms", rank, ranks), SMARTSUB_OK);
    smartsub_filter(sub, filter);
    smartsub_fields(sub, "id");
    if (latest) smartsub_latest(sub);
    const smartsub_step* step = nullptr;
    EXPECT_EQ(smartsub_next(sub, 0, &step), SMARTSUB_NOT_YET) << smartsub_error(sub);
    return {sub, smartsub_close};
  }

  /// The step's index, and then its ids.
  static std::vector<int64_t> next_of(const Handle& sub) {
    const smartsub_step* step = nullptr;
    if (smartsub_next(sub.get(), 60, &step) != SMARTSUB_OK) return {};
    const auto* ids = static_cast<const int64_t*>(smartsub_values(step, "id", SMARTTAP_I64));
    std::vector<int64_t> all{step->index};
    all.insert(all.end(), ids, ids + step->count);
    return all;
  }
};

TEST_F(Subscribers, TakeStepsFromTheStagersAndCatchUpFromTheFiles) {
  const auto stagers = start_stagers({"--sort-by=-id"}, 2);
  Simulation simulation(3);
  simulation.step();
  simulation.flush();
  stager::Subscription reader({.out = path("out"), .op = {"id % 7 == 0", "-e", true}});
  const auto expect_step = [&](uint64_t index, bool is_from_file) {
    const stager::Delivery step = reader.next(60).value();
    EXPECT_EQ(step.header.summary.step, index);
    EXPECT_EQ(step.is_from_file, is_from_file) << index;
    EXPECT_THAT((Step{{}, step.data.records()}.column("id")), ElementsAre(28, 21, 14, 7));
  };
  expect_step(0, true);
  simulation.step();
  expect_step(1, false);
  for (int step = 0; step < 6; ++step) simulation.step();
  simulation.flush();
  for (uint64_t step = 2; step < 7; ++step) expect_step(step, step < 4);
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  expect_step(7, true);
  EXPECT_FALSE(reader.next(60));
  EXPECT_TRUE(reader.has_ended());
}

TEST_F(Subscribers, OfAParallelReaderEachGetTheirShareLiveOrFromFiles) {
  const auto stagers = start_stagers({}, 2);
  std::vector<Handle> readers;
  readers.reserve(7);
  for (int rank = 0; rank < 7; ++rank) readers.push_back(attach("id != 5", rank, 7));
  Simulation simulation(3);
  std::vector<int64_t> expected(30);
  std::iota(expected.begin(), expected.end(), 1);
  std::erase(expected, 5);
  for (const bool is_live : {true, false}) {
    simulation.step();
    if (!is_live) simulation.close();
    if (!is_live) stagers->finish();
    std::vector<int64_t> ids;
    for (const Handle& reader : readers) {
      const std::vector<int64_t> share = next_of(reader);
      ASSERT_GE(share.size(), 4);
      ids.insert(ids.end(), share.begin() + 1, share.end());
    }
    EXPECT_EQ(ids, expected);
  }
  const smartsub_step* step = nullptr;
  EXPECT_EQ(smartsub_next(readers[0].get(), 60, &step), SMARTSUB_END);
}

TEST_F(Subscribers, MayTakeOnlyTheLatestStepAndAgreeOnIt) {
  const auto stagers = start_stagers({});
  const Handle reader = attach("id == 3", 0, 1, true);
  Simulation simulation(1);
  for (int step = 0; step < 9; ++step) simulation.step();
  simulation.flush();
  EXPECT_THAT(next_of(reader), ElementsAre(8, 3));
  smartsub_seek(reader.get(), 2);
  EXPECT_THAT(next_of(reader), ElementsAre(2, 3));
}

TEST_F(Subscribers, AreToldWhyTheirFilterIsRefused) {
  const auto stagers = start_stagers({});
  const Handle unknown = attach("energy > 0");
  const Handle global = attach("x > global_mean(x)");
  Simulation simulation(1);
  simulation.step();
  const smartsub_step* step = nullptr;
  EXPECT_EQ(smartsub_next(unknown.get(), 60, &step), SMARTSUB_INVALID);
  EXPECT_THAT(smartsub_error(unknown.get()), HasSubstr("unknown column 'energy'"));
  EXPECT_EQ(smartsub_next(global.get(), 60, &step), SMARTSUB_INVALID);
  EXPECT_THAT(smartsub_error(global.get()), HasSubstr("cannot use features"));
}

TEST_F(Subscribers, ThatAreFrozenOrKilledMidStepHoldNothingUp) {
  const auto stagers = start_stagers({});
  const wire::Contact contact = wire::RunDirectory(path("out")).read_contact().value();
  const auto frozen = start({"subscribe", "out"});
  const auto killed = start({"subscribe", "out", "--fields", "id", "--to", "lammps"});
  const Handle watcher = attach("true");
  const auto simulation = start_program({posix::installed_path("libexec/jitstager-ticker"), "0",
                                         "1", "0", "12", "500000", "0.05", "1"});
  // This one asks for a step that no socket can buffer, and reads none of it.
  stager::Subscription latest({.out = path("out"), .latest = true});
  const uint64_t step = latest.next(60).value().header.summary.step;
  const transport::Call stuck({contact.host, contact.port}, contact.key,
                              stager::Fetch{"atoms", step, 0, UINT64_MAX}, 60);
  frozen->child().signal(SIGSTOP);
  killed->child().signal(SIGKILL);
  const Outcome outcome = simulation->finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(stored().size(), 12);
}

TEST_F(Subscribers, OnTheStagersHostKeepAMappedStepWhileItsMemoryWouldBeReused) {
  // A quarter of this memory caches one step.
  const auto stagers = start_stagers({"--no-store", "--stager-memory", "8MiB"});
  stager::Subscription whole({.out = path("out"), .stream = "atoms"});
  stager::Subscription share({.out = path("out"), .stream = "atoms", .rank = 1, .ranks = 3});
  Simulation simulation(1);
  const auto ids_at = [](int64_t step) {
    std::vector<int64_t> ids(150'000);
    std::iota(ids.begin(), ids.end(), step * 1'000'000);
    return ids;
  };
  const auto ids_in = [](const wire::Table& table) {
    return std::vector(table.values<int64_t>(0), table.values<int64_t>(0) + table.rows);
  };
  std::map<int64_t, wire::Table> kept_shares;
  std::set<std::string> offsets;
  for (int64_t step = 0; step < 24; ++step) {
    const std::vector<int64_t> ids = ids_at(step);
    smarttap_begin(simulation.tap(0), step, NAN);
    smarttap_field(simulation.tap(0), "id", SMARTTAP_I64, ids.data(), sizeof ids[0]);
    ASSERT_EQ(smarttap_end(simulation.tap(0), ids.size()), SMARTTAP_OK);
    simulation.flush();
    const wire::Table table = whole.next(60).value().data.records();
    ASSERT_EQ(ids_in(table), ids);
    // Note where in the stager's memory file the step lies.
    const auto mapping = fmt::format("\n{:x}-", reinterpret_cast<uintptr_t>(table.columns[0]));
    const std::string maps = posix::read_file("/proc/self/maps");
    if (const size_t at = maps.find(mapping); at != std::string::npos) {
      const std::string line = maps.substr(at + 1, maps.find('\n', at + 1) - at);
      if (line.find("memfd:smarttap") != std::string::npos) offsets.insert(split(line, ' ').at(2));
    }
    table.values<int64_t>(0)[70'000] = -1;  // No other reader may see this.
    const wire::Table part = share.next(60).value().data.records();
    if (step % 8 == 4) kept_shares[step] = part;
  }
  EXPECT_THAT(offsets.size(), testing::AllOf(testing::Gt(3), testing::Lt(10)));
  simulation.close();
  EXPECT_FALSE(whole.next(0));
  EXPECT_FALSE(share.next(0));
  EXPECT_EQ(stagers->finish().status, 0);
  for (const auto& [step, part] : kept_shares) {
    const std::vector<int64_t> ids = ids_at(step);
    EXPECT_EQ(ids_in(part), std::vector(ids.begin() + 50'000, ids.begin() + 100'000)) << step;
  }
}

TEST_F(Subscribers, GetTheStepsOfARunThatStoresNoneAndHearOfThoseThatTheyMiss) {
  const auto stagers = start_stagers({"--no-store", "--stager-memory", "2600"}, 2);
  const Handle keen = attach("id == 11");
  const Handle slow = attach("id == 11");
  Simulation simulation(2);
  for (int step = 0; step < 6; ++step) {
    simulation.step();
    EXPECT_THAT(next_of(keen), ElementsAre(step, 11));
  }
  simulation.close();
  // A quarter of the memory holds four steps, and the stagers stay until they are taken.
  const smartsub_step* step = nullptr;
  ASSERT_EQ(smartsub_next(slow.get(), 60, &step), SMARTSUB_OK);
  EXPECT_EQ(step->missed, 2);
  for (int index = 3; index < 6; ++index) EXPECT_THAT(next_of(slow), ElementsAre(index, 11));
  EXPECT_EQ(smartsub_next(keen.get(), 0, &step), SMARTSUB_NOT_YET);
  EXPECT_EQ(smartsub_next(slow.get(), 60, &step), SMARTSUB_END);
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_TRUE(wire::RunDirectory(path("out")).step_files().empty());
  EXPECT_THAT(output_of({"report", "out"}), HasSubstr("6 steps, kept 120"));
  EXPECT_THAT(output_of({"verify", "out"}), HasSubstr("0 problems, 0 gaps"));
}

TEST_F(Subscribers, OnTheCommandLinePrintWhatExportWould) {
  const auto csv = start({"subscribe", "out", "-e", "id > 4", "--fields", "x,id", "--piece", "1"});
  const auto dump = start({"subscribe", "out", "--to", "lammps", "--steps", "1"});
  const auto stagers = start_stagers(
      {"--partition", "odd", "-f", write("odd.c", "FIELD int odd(record r) { return r.id % 2; }")},
      2);
  Simulation simulation(2);
  for (int step = 0; step < 3; ++step) simulation.step();
  simulation.flush();
  const Outcome frame = dump->finish();
  EXPECT_EQ(frame.out, output_of({"export", "out", "--to", "lammps", "--steps", "1"})) << frame.err;
  simulation.close();
  const std::string expected = output_of(
      {"export", "out", "--to", "csv", "--where", "id > 4", "--fields", "x,id", "--piece", "1"});
  EXPECT_THAT(expected, HasSubstr("2,200,2.5,5\n2,200,3.5,7\n"));
  EXPECT_EQ(csv->finish().out, expected);
}

TEST_F(Subscribers, NeverFindARunThatIsStartingLookingAsIfItWereOver) {
  std::filesystem::create_directory(path("out"));
  const posix::File watch(::inotify_init1(IN_NONBLOCK), "inotify");
  ASSERT_GE(::inotify_add_watch(watch.descriptor(), path("out").c_str(), IN_CREATE | IN_DELETE), 0);
  const auto changes = [&watch] {
    alignas(inotify_event) std::array<char, 4096> events{};
    const ssize_t size = ::read(watch.descriptor(), events.data(), events.size());
    Words names;
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&events.at(at));
      names.emplace_back(event->name);
      at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    }
    return names;
  };
  {
    const stager::RunState first(path("out"));
    EXPECT_EQ(changes(), (Words{".live", "journal"}));
  }
  // As a kill leaves it.
  std::filesystem::create_directory(path("out/.live"));
  write("out/.live/contact", "");
  changes();
  const stager::RunState restarted(path("out"));
  EXPECT_EQ(changes(), Words{});
  EXPECT_FALSE(std::filesystem::exists(path("out/.live/contact")));
}

TEST_F(Subscribers, OneRunFeedsTwoBranchesWhoseTimeToDataStartsInTheSimulation) {
  const auto stagers = start_stagers({}, 2);
  Simulation simulation(3);
  simulation.step();
  simulation.flush();
  const double before_branches = posix::wall_time();
  const std::string command = posix::installed_path("bin/jitstager");
  const auto sorted = start_program({"mpirun", "-np", "2", command, "stage", "--from", "out", "-o",
                                     "sorted", "--sort-by=-id", "-e", "id % 10 == 0"});
  const Words top = {"stage", "--from", "out", "-o", "top", "-e", "x >= global_max(x)", "--append"};
  auto topmost = start(top);
  wait_until([&] { return stored("top").size() == 1 && stored("sorted").size() == 1; });
  topmost->child().signal(SIGKILL);
  topmost->finish();
  simulation.step();
  topmost = start(top);
  simulation.step();
  simulation.close();
  for (Process* service : {stagers.get(), sorted.get(), topmost.get()}) {
    const Outcome outcome = service->finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  for (const auto& [branch, ids] :
       {std::pair("sorted", std::vector{30.0, 20.0, 10.0}), std::pair("top", std::vector{30.0})}) {
    const std::vector<Step> steps = steps_of(branch);
    ASSERT_EQ(steps.size(), 3);
    for (size_t step = 0; step < 3; ++step) {
      EXPECT_EQ(steps[step].info.timestep, 100 * step);
      EXPECT_EQ(steps[step].column("id"), ids);
    }
    const auto header = [&](const char* out) {
      return files::read_step_header({path(out) + "/atoms_000000.h5"}, "atoms", 0);
    };
    EXPECT_EQ(header(branch).began, header("out").began);
    EXPECT_GT(header(branch).began + stored(branch)[0].timing->time_to_data, before_branches);
  }
}

TEST_F(Subscribers, HearOfRemovedStepsAndBranchesNoticeARewindOrAReplacement) {
  const auto tick = [this](const Words& options, const char* first, const char* end) {
    output_of(Words{"run", "-o", "out"} + options +
              Words{"--", posix::installed_path("libexec/jitstager-ticker"), "0", "1", first, end,
                    "3", "0", "1"});
  };
  const Words branch{"stage", "--from", "out", "-o", "branch", "--append"};
  tick({"--keep-last", "2"}, "0", "5");
  EXPECT_THAT(run({"subscribe", "out"}).err, HasSubstr("3 steps were missed"));
  EXPECT_THAT(run(branch).err, HasSubstr("3 steps are missed before step 3"));
  tick({"--append", "--rewind"}, "4", "6");
  EXPECT_THAT(run(branch).err, HasSubstr("give this branch --rewind too"));
  output_of(branch + Words{"--rewind"});
  std::vector<int64_t> timesteps;
  for (const Step& step : steps_of("branch")) timesteps.push_back(step.info.timestep);
  EXPECT_THAT(timesteps, ElementsAre(3, 4, 5));
  tick({"--overwrite"}, "10", "18");
  EXPECT_THAT(run(branch).err, HasSubstr("has been replaced"));
}

TEST_F(Subscribers, ABranchOfARunThatNeverStartsSaysSo) {
  const Outcome outcome =
      run({"stage", "--from", "nowhere", "-o", "out", "--connect-timeout", "0.2"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("no run has started at"));
}

}  // namespace
}  // namespace jitstager::tests
