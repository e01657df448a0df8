// `apply`, --placement post, and the packed layout.
#include <fcntl.h>
#include <fmt/format.h>

#include <csignal>
#include <random>

#include "formats/files/journal.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/files/stripe_writer.hpp"
#include "formats/posix/error.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

namespace fs = std::filesystem;

class Apply : public Workspace {
 protected:
  /// Uneven frames, one of them empty.
  void write_dump(const std::vector<int>& sizes = {300, 9000, 0, 40, 5000, 700}) const {
    std::mt19937 random(1);
    std::string text;
    for (size_t frame = 0; frame < sizes.size(); ++frame) {
      text += fmt::format(
          "ITEM: TIMESTEP\n{}\nITEM: NUMBER OF ATOMS\n{}\nITEM: BOX BOUNDS pp pp pp\n0 99\n0 99\n0 "
          "99\nITEM: ATOMS id xs ys zs c_pe\n",
          10 * frame, sizes[frame]);
      for (int id = 0; id < sizes[frame]; ++id)
        text += fmt::format("{} 0.{} 0.{} 0.{} {}\n", id, random(), random(), random(),
                            random() % 1000);
    }
    write("in.dump", text);
  }

  /// The records, and what else a step says that does not depend on where it was made.
  std::string contents_of(const std::string& out) const {
    std::string all;
    for (const auto& [stream, steps] : wire::Catalogue(wire::RunDirectory(path(out))).steps()) {
      all += output_of({"export", out, "--to", "csv", "--stream", stream});
      for (const auto& [step, location] : steps) {
        const files::StepHeader header =
            files::read_step_header(location, stream, step, files::datasets_under("histograms/"));
        const files::StepSummary& summary = header.summary;
        all += to_binary({summary.records_in, summary.features, summary.features_used,
                          summary.faults, header.auxiliary});
      }
    }
    return all;
  }

  void expect_same(const std::string& out, const std::string& other) const {
    EXPECT_TRUE(contents_of(out) == contents_of(other)) << out << " differs from " << other;
  }

  size_t steps_journalled(const std::string& out) const {
    const std::string journal = posix::read_file(path(out + "/journal"));
    size_t count = 0;
    for (size_t at = 0; (at = journal.find(" {\"step\":", at + 1)) != std::string::npos;) ++count;
    return count;
  }
};

class ApplyWith : public Apply, public ::testing::WithParamInterface<Words> {};

TEST_P(ApplyWith, GivesWhatALiveRunDoesFromAnyInput) {
  write_dump();
  write("plain.c",
        "FILTER bool f(record r) { return 1 / (r.id % 4000) + r.c_pe > 900; }\nHISTOGRAM(rest, "
        "c_pe, 0, 1000, 7)");
  write("steered.c", R"(
    PARAM double level = 0.5;
    STEER void tighten(void) { level = (1 + level) / 2; }
    FILTER bool f(record r) { return r.c_pe > global_quantile(c_pe, level) && !kept_before(r.id); })");
  output_of(Words{"replay", "in.dump", "--taps", "2", "-o", "live"} + GetParam());
  output_of({"replay", "in.dump", "-o", "raw", "--layout", "packed"});
  ASSERT_EQ(start_program({"xz", "-k0", "in.dump"})->finish().status, 0);
  for (const Words& input :
       {Words{"in.dump"}, Words{"in.dump.xz", "--layout", "packed"}, Words{"raw"}}) {
    output_of(Words{"apply", "--workers", "3", "--piece-rows", "4096", "--overwrite", "-o", "out"} +
              input + GetParam());
    expect_same("out", "live");
  }
}

INSTANTIATE_TEST_SUITE_P(
    Operators, ApplyWith,
    ::testing::Values(Words{"-f", "plain.c", "--sort-by", "c_pe", "--bonds", "4"},
                      Words{"-f", "steered.c"},
                      Words{"-e", "c_pe > global_mean(c_pe)", "--features", "same-step"}));

TEST_F(Apply, TagsTheValuesOfPiecesBeforeTheyAreRounded) {
  write_dump({9000});
  const Words tagging{"in.dump", "--tag", "x", "--precision", "x=10"};
  output_of(Words{"replay", "-o", "live"} + tagging);
  output_of(Words{"apply", "--piece-rows", "4096", "-o", "out"} + tagging);
  const auto bitmaps_of = [this](const std::string& out) {
    wire::Catalogue catalogue{wire::RunDirectory(path(out))};
    const files::StepHeader header = files::read_step_header(
        catalogue.find("atoms", 0).value(), "atoms", 0, files::datasets_under("tags/"));
    return header.find("tags/position/x/bitmaps")->bytes;
  };
  EXPECT_GT(bitmaps_of("live").size(), 9000);
  EXPECT_TRUE(bitmaps_of("out") == bitmaps_of("live"));
}

class ApplyInto : public Apply, public ::testing::WithParamInterface<const char*> {};

TEST_P(ApplyInto, ResumesAfterKillsAndRedoesOnlyWhatIsUnfinished) {
  write_dump(std::vector(24, 2000));
  write("slow.c", R"(
    FIELD double heavy(record r) { double sum = 0; for (int k = 0; k < 3000; k++) sum += sin(k * r.x); return sum; }
    FILTER bool f(record r) { return r.c_pe > global_quantile(c_pe, 0.5) && !kept_before(r.id) || r.id % 2; })");
  const Words job{"apply", "in.dump", "-f", "slow.c", "--layout", GetParam()};
  output_of(job + Words{"-o", "whole", "--workers", "1"});
  const Words as_ranks = Words{"mpirun", "-np",
                               "3",      "sh",
                               "-c",     "echo $$ > pid$OMPI_COMM_WORLD_RANK$PMI_RANK; exec \"$@\"",
                               "sh",     posix::installed_path("bin/jitstager")} +
                         job + Words{"-o", "out"};
  for (const size_t rank : {0, 2}) {
    const auto process = start_program(as_ranks);
    const size_t before = stored().size();
    wait_until([&] { return stored().size() >= before + 2 || process->child().wait_for(0); });
    ::kill(std::stoi(posix::read_file(path(fmt::format("pid{}", rank)))), SIGKILL);
    process->finish();
  }
  output_of(job + Words{"-o", "out", "--workers", "2"});
  expect_same("out", "whole");
  // A kill can leave a stored step out of the journal, but none is stored twice.
  EXPECT_EQ(steps_journalled("out"), stored().size());
  output_of({"verify", "out"});

  EXPECT_THAT(run(job + Words{"-o", "out", "--fields", "id"}).err,
              HasSubstr("the operator has changed"));
  write_dump(std::vector(25, 10));
  const Outcome refused = run(job + Words{"-o", "out"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("the input has changed"));
}

INSTANTIATE_TEST_SUITE_P(Layouts, ApplyInto, ::testing::Values("steps", "packed"),
                         [](const auto& test) { return test.param; });

TEST_F(Apply, NamesABadRowAndAnOperatorThatDoesNotFit) {
  write_dump({3, 5000});
  std::string dump = posix::read_file(path("in.dump"));
  dump.replace(dump.find("\n4500 "), 6, "\nx500 ");
  write("in.dump", dump);
  const Outcome bad = run({"apply", "in.dump", "-o", "out", "--piece-rows", "1", "--workers", "2"});
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.err, HasSubstr("in.dump, line 4522: "));
  EXPECT_EQ(stored().size(), 1);
  const Outcome misfit = run({"apply", "in.dump", "-e", "energy > 0", "-o", "other"});
  EXPECT_EQ(misfit.status, 2);
  EXPECT_THAT(misfit.err, HasSubstr("unknown column 'energy'"));
}

TEST_F(Apply, PlacementPostStoresRawStepsAndThenApplies) {
  write_dump();
  const Words job{"replay", "in.dump", "-e", "c_pe > global_quantile(c_pe, 0.9)", "--stagers", "2"};
  output_of(job + Words{"-o", "live"});
  output_of(job + Words{"-o", "out", "--placement", "post"});
  expect_same("out", "live");
  EXPECT_EQ(stored("out/raw").at(1).records_out, 9000);
  EXPECT_EQ(stored().at(1).placement, "post");
  EXPECT_GT(stored().at(1).timing->time_to_data, stored("out/raw").at(1).timing->time_to_data);
  EXPECT_EQ(run(job + Words{"-o", "out", "--placement", "post"}).status, 2);
}

TEST_F(Apply, PlacementPostLosesNoStepAndKeepsItsOperator) {
  write_dump({30, 40});
  const Words post{"--placement", "post", "-o", "out"};
  output_of(Words{"replay", "in.dump", "-e", "id < 3"} + post);
  output_of(Words{"replay", "in.dump", "--append"} + post);
  EXPECT_EQ(stored().at(3).records_out, 3);
  EXPECT_EQ(run(Words{"replay", "out", "--overwrite"} + post).status, 2);
  EXPECT_EQ(run(Words{"replay", "in.dump", "--overwrite", "-e", "absent > 1"} + post).status, 2);
  EXPECT_EQ(stored("out/raw").size(), 4);
  output_of({"rm", "out/raw", "--steps", "0"});
  EXPECT_THAT(run(Words{"replay", "in.dump", "--append"} + post).err,
              HasSubstr("does not hold all its steps"));
  EXPECT_EQ(stored().size(), 4);
  EXPECT_EQ(run({"apply", "out", "-o", "out", "--overwrite"}).status, 2);
}

TEST_F(Apply, ADamagedStepIsNotCutOffAPackThatHasLostItsIndex) {
  write_dump({30, 40});
  output_of({"replay", "in.dump", "-o", "out", "--layout", "packed"});
  std::string bytes = posix::read_file(path("out/steps.pack"));
  bytes[bytes.size() - 20] ^= 1;
  write("out/steps.pack", bytes);
  fs::remove(path("out/steps.index"));
  output_of({"recover", "out"});
  EXPECT_EQ(posix::read_file(path("out/steps.pack")), bytes);
  EXPECT_THAT(run({"verify", "out"}).err, HasSubstr("steps.pack is damaged"));
}

TEST_F(Apply, APackIsReadByAllCommandsAndOutlivesItsIndex) {
  write_dump();
  const Words job{"replay", "in.dump",   "--taps", "3",       "--stagers",
                  "2",      "--sort-by", "x",      "--index", "x"};
  output_of(job + Words{"-o", "steps"});
  output_of(job + Words{"-o", "out", "--layout", "packed", "--io", "mmap"});
  const wire::Catalogue catalogue{wire::RunDirectory(path("out"))};
  EXPECT_THAT(catalogue.holes(),
              ElementsAre(std::pair(fs::file_size(path("out/steps.pack")), UINT64_MAX)));
  const std::string index = posix::read_file(path("out/steps.index"));
  for (const std::string& left : {index, index.substr(0, index.size() / 2), std::string()}) {
    write("out/steps.index", left);
    expect_same("out", "steps");
  }
  EXPECT_EQ(output_of({"subscribe", "out", "-e", "x < 9"}),
            output_of({"export", "steps", "--to", "csv", "--where", "x < 9"}));
  EXPECT_EQ(output_of({"subscribe", "out", "-e", "x < 9"}),
            output_of({"export", "out", "--to", "csv", "--where", "x < 9"}));
  output_of({"export", "out", "--to", "openpmd", "-o", "all.h5"});
  expect_same_values(read_steps({path("all.h5")}).at(1).table, steps_of("steps").at(1).table);
  EXPECT_EQ(run({"rm", "out", "--steps", "1"}).status, 2);

  // A kill in the middle of a step leaves half a span.
  const std::string sound = posix::read_file(path("out/steps.pack"));
  write("out/steps.pack", sound + sound.substr(0, 5000));
  output_of({"recover", "out"});
  EXPECT_EQ(posix::read_file(path("out/steps.index")), index);
  EXPECT_EQ(fs::file_size(path("out/steps.pack")), sound.size());
  for (size_t at = 0; at < sound.size(); at += sound.size() / 7) {
    std::string damaged = sound;
    damaged[at] ^= 4;
    write("out/steps.pack", damaged);
    EXPECT_THAT(run({"verify", "out"}).err, HasSubstr("steps.pack is damaged")) << at;
  }
}

TEST_F(Apply, ALivePackSurvivesAKillOfItsStagers) {
  const Words options{"--layout", "packed", "--connect-timeout", "3", "--append"};
  auto stagers = start_stagers(options);
  const auto tap = start_program({posix::installed_path("libexec/jitstager-ticker"), "0", "1", "0",
                                  "300", "10", "0.005", "50"});
  wait_until([&] { return stored().size() >= 20; });
  stagers->child().signal(SIGKILL);
  stagers->finish();
  EXPECT_EQ(tap->finish().status, 0);
  output_of({"recover", "out"});
  const std::vector<Step> steps = steps_of();
  ASSERT_EQ(steps.size(), 300);
  for (size_t step = 0; step < steps.size(); ++step) EXPECT_EQ(steps[step].column("t").at(9), step);
  EXPECT_EQ(wire::Catalogue(wire::RunDirectory(path("out"))).holes().size(), 1);
  EXPECT_FALSE(fs::exists(path("out/spill")));
}

TEST_F(Apply, AFullDiskIsAnErrorWithEitherBackEnd) {
  write_dump({100, 40000});
  fs::create_directory(path("small"));
  for (const char* io : {"posix", "mmap"}) {
    const Outcome outcome =
        start_program({"unshare", "--map-root-user", "--mount", "sh", "-c",
                       "mount -t tmpfs -o size=512k tmpfs small && \"$@\"", "sh",
                       posix::installed_path("bin/jitstager"), "apply", "in.dump", "-o",
                       "small/out", "--layout", "packed", "--io", io})
            ->finish();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("No space left on device")) << io;
  }
}

TEST_F(Apply, APackWithAHoleCanBeListedOnAFullDisk) {
  write_dump({30});
  output_of({"replay", "in.dump", "-o", "out", "--layout", "packed"});
  fs::create_directory(path("small"));
  const std::string script = R"(mount -t tmpfs -o size=512k tmpfs small && cp out/* small &&
      truncate -s 9M small/steps.pack && ! cat /dev/zero >small/filler && "$0" ls small)";
  const Outcome outcome = start_program({"unshare", "--map-root-user", "--mount", "sh", "-c",
                                         script, posix::installed_path("bin/jitstager")})
                              ->finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Apply, StripeWritersFillTheirRangesAndNoMore) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    std::string expected(random() % 40000, '\0');
    std::ranges::generate(expected, [&] { return static_cast<char>(random()); });
    const posix::File file(Path(path("file")), O_RDWR | O_CREAT | O_TRUNC);
    const size_t border = expected.size() / 3;
    for (const auto& [first, end] :
         {std::pair(border, expected.size()), std::pair(size_t{0}, border)}) {
      files::StripeWriter writer(file, first, end - first,
                                 {random() % 3 * 1000, 4096, round % 2 == 0});
      for (size_t at = first, size = 0; at < end; at += size)
        writer.write({&expected[at], size = std::min(random() % 12000, end - at)});
      EXPECT_THROW(writer.write("x"), Error);
    }
    ASSERT_TRUE(posix::read_file(path("file")) == expected);
  }
}

}  // namespace
}  // namespace jitstager::tests
