// Steps in parts: created, inspected and removed, all or nothing.
#include "stager/store/part_files.hpp"

#include <csignal>

#include "formats/files/journal.hpp"
#include "formats/posix/error.hpp"
#include "tests/support/stager_threads.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

namespace fs = std::filesystem;

std::set<std::string> files_under(const Path& directory) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(directory));
  }
  return names;
}

class PartsAndRemoval : public Workspace {
 protected:
  static constexpr uint32_t stagers = 5;

  /// Two steps, as empty files.
  stager::PartFiles::Steps lay_out(const Path& out) const {
    stager::PartFiles::Steps steps;
    for (const uint64_t index : {0, 1}) {
      files::StepSummary& step = steps.emplace_back(
          files::StepSummary{.stream = "atoms", .step = index, .part_directory = "parts"});
      for (uint32_t stager = 0; stager < stagers; ++stager) {
        step.parts.push_back({stager, 1});
        fs::create_directories((out / part_name(step, stager)).parent_path());
        write(out / part_name(step, stager), "");
      }
      write(wire::RunDirectory(out).step_file("atoms", index), "");
    }
    return steps;
  }

  /// Each step has all its files, or none. Returns how many have all.
  static size_t expect_all_or_nothing(const Path& out) {
    std::map<std::string, uint32_t> counts;
    for (const std::string& name : files_under(out)) ++counts[Path(name).filename()];
    for (const auto& [name, count] : counts) EXPECT_EQ(count, stagers + 1) << name;
    return counts.size();
  }

  const Words parted{"--layout", "per-stager", "--part-dir", "local"};
};

TEST_F(PartsAndRemoval, ARemovalThatFailsOrIsKilledAtAnyChangeLeavesWholeSteps) {
  // Renaming each part, the announcement, the two steps' own files, and the end of each part.
  constexpr int changes = 2 * stagers + 3 + 2 * stagers;
  for (int failing = 0; failing <= changes; ++failing) {
    const Path out = path("out" + std::to_string(failing));
    const Path killed = path("killed" + std::to_string(failing));
    const stager::PartFiles::Steps steps = lay_out(out);
    std::mutex mutex;
    int made = 0;
    const stager::PartFiles part_files(wire::RunDirectory(out), [&](const auto& change) {
      const std::scoped_lock lock(mutex);
      if (made++ != failing) return change();
      fs::copy(out, killed, fs::copy_options::recursive);
      throw Error("the disk has failed");
    });
    std::string failure;
    try {
      as_stagers(stagers, [&](stager::Communicator& communicator) {
        part_files.remove(communicator, communicator.leads() ? steps : decltype(steps)(), [] {});
      });
    } catch (const Error& error) {
      failure = error.what();
    }
    const size_t left = std::clamp(2 * int{stagers} + 3 - failing, 0, 2);
    if (left > 0) EXPECT_EQ(expect_all_or_nothing(out), left);
    if (failing == changes) {
      EXPECT_EQ(failure, "");
      EXPECT_TRUE(files_under(out).empty());
      continue;
    }
    EXPECT_THAT(failure, HasSubstr(std::to_string(2 - left) +
                                   " of 2 steps could be removed: the disk has failed"));
    for (const Path& directory : {out, killed}) {
      stager::PartFiles(wire::RunDirectory(directory)).sweep("parts");
      EXPECT_EQ(expect_all_or_nothing(directory), left);
    }
  }
}

TEST_F(PartsAndRemoval, AnswersCombineInLogarithmicallyManyRounds) {
  for (const uint32_t size : {1, 2, 7, 32, 513}) {
    std::vector<uint32_t> depths(size);
    size_t edges = 0;
    for (uint32_t rank = 0; rank < size; ++rank) {
      for (const uint32_t child : stager::children_of(rank, size)) depths[child] = depths[rank] + 1;
      edges += stager::children_of(rank, size).size();
    }
    EXPECT_EQ(edges, size - 1);
    EXPECT_EQ(std::ranges::max(depths), std::bit_width(size) - 1);
  }
  const stager::PartFiles::Steps steps = lay_out(path("out"));
  write(path("out") / part_name(steps[1], 2), "abc");
  fs::remove(path("out") / part_name(steps[1], 3));
  as_stagers(4, [&](stager::Communicator& communicator) {
    const auto censuses =
        stager::PartFiles(wire::RunDirectory(path("out"))).inspect(communicator, steps);
    if (communicator.leads())
      EXPECT_EQ(to_text(censuses), R"([{"bytes":0,"missing":[]},{"bytes":3,"missing":[3]}])");
  });
}

TEST_F(PartsAndRemoval, ACreationThatFailsAtAnyStageIsUndoneOnAllStagers) {
  // A directory is in the way of the step's own file, of one stager's part, or of the file's name.
  for (const char* obstacle : {".live/atoms_000000.part", "parts/0/atoms_000000.h5",
                               "parts/3/atoms_000000.h5", "atoms_000000.h5"}) {
    fs::remove_all(path("out"));
    const auto service = start_stagers({"--layout", "per-stager", "--spill-dir", "spill"}, 4);
    fs::create_directories(path("out") / Path(obstacle) / "full");
    Simulation simulation(4);
    simulation.step();
    simulation.close();
    EXPECT_THAT(service->finish().err, HasSubstr("step 0 of 'atoms' cannot be stored"));
    EXPECT_THAT(files_under(path("out")), ElementsAre("journal")) << obstacle;
    fs::remove_all(path("out") / Path(obstacle));
    output_of({"recover", "out"});
    EXPECT_EQ(steps_of().at(0).table.rows, 40);
  }
}

TEST_F(PartsAndRemoval, RecoverUndoesACreationThatAKillHasCutShort) {
  const auto service = start_stagers({"--layout", "per-stager", "--connect-timeout", "3"});
  Simulation simulation(1);
  simulation.step();
  simulation.flush();
  service->child().signal(SIGKILL);
  service->finish();
  fs::copy(path("out/parts/0/atoms_000000.h5"), path("out/parts/0/atoms_000001.h5"));
  fs::rename(path("out/parts/0/atoms_000000.h5"), path("out/parts/0/atoms_000000.h5.doomed"));
  output_of({"recover", "out"});
  EXPECT_THAT(files_under(path("out")),
              ElementsAre("atoms_000000.h5", "journal", "parts/0/atoms_000000.h5"));
}

TEST_F(PartsAndRemoval, LiveStagersRemoveStepsWhileOthersAreCreated) {
  const auto service = start_stagers(parted + Words{"--compress", "deflate"}, 3);
  Simulation simulation(4);
  write("out/notes_000001.h5", "the user's");
  std::vector<std::unique_ptr<Process>> removals;
  for (int step = 0; step < 12; ++step) {
    simulation.step();
    if (step % 3 == 0) removals.push_back(start({"rm", "out", "--steps", "0-8", "--json"}));
  }
  simulation.flush();
  removals.push_back(start({"rm", "out", "--steps", "0-8", "--json"}));
  int removed = 0;
  for (const auto& removal : removals) {
    const Outcome outcome = removal->finish();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    removed += Json::parse(outcome.out)["removed"].get<int>();
  }
  EXPECT_EQ(removed, 9);
  EXPECT_EQ(files_under(path("local")).size(), 3 * 3);
  ASSERT_TRUE(fs::remove(path("out/notes_000001.h5")));
  EXPECT_THAT(output_of({"verify", "out"}),
              HasSubstr("3 steps and 0 spill files: 0 problems, 0 gaps"));
  EXPECT_EQ(steps_of().at(2).column("id").size(), 40);

  fs::remove(path("local") / Path(*files_under(path("local")).rbegin()));
  EXPECT_THAT(output_of({"ls", "out"}),
              HasSubstr("step 11 has parts out of reach, of the stagers 2"));
  EXPECT_THAT(run({"verify", "out"}).err, HasSubstr("which cannot be reached from here"));
}

TEST_F(PartsAndRemoval, AClientThatIsKilledLeavesNoOrphan) {
  const auto service = start_stagers(parted, 2);
  Simulation simulation(2);
  for (int step = 0; step < 20; ++step) simulation.step();
  simulation.flush();
  const auto client = start({"rm", "out", "--steps", "0-"});
  wait_until([&] { return !files::read_journal(path("out/journal")).removed.empty(); });
  client->child().signal(SIGKILL);
  simulation.close();
  service->finish();
  EXPECT_TRUE(files_under(path("local")).empty());
}

TEST_F(PartsAndRemoval, KeepLastTrimsAndRmLeavesWhatIsNotTheRuns) {
  const Words ticker{
      posix::installed_path("libexec/jitstager-ticker"), "0", "1", "0", "5", "3", "0", "1"};
  output_of(Words{"run", "-o", "out", "--keep-last", "2", "--stagers", "2"} + parted + Words{"--"} +
            ticker);
  EXPECT_THAT(files_under(path("out")),
              ElementsAre("atoms_000003.h5", "atoms_000004.h5", "journal"));
  EXPECT_EQ(files_under(path("local")).size(), 2);

  fs::rename(path("local"), path("elsewhere"));
  EXPECT_THAT(run({"rm", "out", "--steps", "4"}).err, HasSubstr("0 of 1 step could be removed"));
  fs::rename(path("elsewhere"), path("local"));
  output_of({"rm", "out", "--steps", "4"});
  output_of(Words{"run", "-o", "out", "--append", "--"} + ticker);
  EXPECT_FALSE(fs::exists(path("out/atoms_000004.h5")));

  write("out/atoms_000099.h5", "the user's");
  EXPECT_EQ(run({"rm", "out"}).status, 2);
  EXPECT_THAT(output_of({"rm", "out", "--all"}), HasSubstr("removed 6 steps"));
  EXPECT_THAT(files_under(path("out")), ElementsAre("atoms_000099.h5"));
  EXPECT_TRUE(fs::is_empty(path("local")));
}

TEST_F(PartsAndRemoval, NothingIsRemovedThatIsAnotherRunsOrTheUsersOrOnlySetAside) {
  const Words ticker{
      "--", posix::installed_path("libexec/jitstager-ticker"), "0", "1", "0", "2", "3", "0", "1"};
  const Words launch = Words{"run", "-o", "out"} + parted;
  output_of(launch + ticker);
  fs::rename(path("out"), path("moved"));
  output_of(launch + ticker);
  fs::copy(path("out"), path("copy"));
  EXPECT_THAT(run({"rm", "copy", "--all"}).err, HasSubstr("its parts stay in"));
  EXPECT_EQ(files_under(path("local")).size(), 4);

  fs::rename(path("out/atoms_000000.h5"), path("aside"));
  output_of({"rm", "out", "--steps", "1"});
  fs::rename(path("aside"), path("out/atoms_000000.h5"));
  output_of({"verify", "out"});

  write("out/rdf_000001.h5", "the user's");
  EXPECT_THAT(run(launch + Words{"--overwrite"} + ticker).err,
              HasSubstr("rdf_000001.h5 is named like a step"));
  EXPECT_THAT(files_under(path("out")), ElementsAre("atoms_000000.h5", "journal", "rdf_000001.h5"));
  fs::remove(path("out/rdf_000001.h5"));
  output_of(launch + Words{"--overwrite"} + ticker);
  EXPECT_EQ(files_under(path("local")).size(), 4);
  output_of({"verify", "moved"});
}

TEST_F(PartsAndRemoval, PartsThatOnlyTheirStagersSeeAreRemovedByThem) {
  // Each stager has a file system of its own at the one path.
  fs::create_directory(path("local"));
  const auto service = start_program(
      Words{"unshare", "--map-root-user", "mpirun", "-np", "3", "unshare", "--mount", "sh", "-c",
            "mount -t tmpfs tmpfs local && \"$@\" && find local -type f", "sh",
            posix::installed_path("bin/jitstager"), "stage", "-o", "out", "--transport", "fabric"} +
      parted);
  wait_until([&] { return wire::RunDirectory(path("out")).read_contact().has_value(); });
  ::setenv("JITSTAGER_OUT", path("out").c_str(), 1);
  Simulation simulation(3);
  for (int step = 0; step < 2; ++step) simulation.step();
  simulation.flush();
  EXPECT_TRUE(fs::is_empty(path("local")));
  EXPECT_THAT(output_of({"ls", "out"}), Not(HasSubstr("out of reach")));
  output_of({"rm", "out", "--steps", "0"});
  simulation.close();
  const std::string left = service->finish().out;
  EXPECT_EQ(std::ranges::count(left, '\n'), 3) << left;
  EXPECT_THAT(left, Not(HasSubstr("000000.h5")));
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("out of reach, of the stagers 0, 1, 2"));
}

}  // namespace
}  // namespace jitstager::tests
