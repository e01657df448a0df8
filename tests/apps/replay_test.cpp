#include <fcntl.h>
#include <fmt/format.h>

#include <cmath>
#include <csignal>
#include <numeric>

#include "formats/posix/file_lock.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using files::StepSummary;
using ::testing::Each;
using ::testing::Field;

std::string sample(const std::string& name) { return source_path("tests/formats/dumps/" + name); }

class Replay : public Workspace {
 protected:
  /// Its frames have 5000, 0, 1 and 70000 records, so some ranks and steps are empty.
  void write_uneven_dump() const {
    std::string text;
    for (const int count : {5000, 0, 1, 70000}) {
      text += fmt::format(
          "ITEM: TIMESTEP\n{0}\nITEM: NUMBER OF ATOMS\n{0}\nITEM: BOX BOUNDS pp pp pp\n0 1\n0 1\n0 "
          "1\nITEM: ATOMS id element x\n",
          count);
      for (int i = 1; i <= count; ++i)
        text += fmt::format("{} {} {}\n", i, i % 3 == 0 ? "Cu" : "Al", std::sin(i));
    }
    write("a.dump", text);
  }
};

struct Arrangement {
  std::string name;
  Words options;
  std::string placement;
  std::string transport;
};

class Arrangements : public Replay, public ::testing::WithParamInterface<Arrangement> {};

TEST_P(Arrangements, GiveTheSameOutputAndRunWhereTheySay) {
  write_uneven_dump();
  write("a.c",
        "FILTER bool f(record r) { return r.x > -0.5 && !is(r.element, \"Cu\"); }\n"
        "FIELD double e(record r) { return exp(r.x) + step.index + 1 / (r.id % 1000); }\n");
  output_of({"replay", "a.dump", "-f", "a.c", "-o", "reference"});
  output_of(Words{"replay", "a.dump", "-f", "a.c", "-o", "out"} + GetParam().options);

  std::vector<double> ids;
  for (int i = 1; i <= 70000; ++i) {
    if (std::sin(i) > -0.5 && i % 3 != 0) ids.push_back(i);
  }
  const auto steps = steps_of();
  const auto reference = steps_of("reference");
  ASSERT_EQ(steps.size(), 4);
  EXPECT_EQ(steps[3].column("id"), ids);
  for (size_t s = 0; s < steps.size(); ++s) {
    expect_same_values(steps[s].table, reference.at(s).table);
    EXPECT_EQ(steps[s].info, reference[s].info);
    EXPECT_EQ(stored()[s].faults, stored("reference")[s].faults);
  }
  EXPECT_GT(stored()[3].faults.count, 0);
  EXPECT_THAT(stored(), Each(Field(&StepSummary::placement, GetParam().placement)));
  EXPECT_THAT(stored(), Each(Field(&StepSummary::transport, GetParam().transport)));
  EXPECT_EQ(stored()[3].bytes_moved, GetParam().placement == "tap" ? ids.size() * 56 : 70000 * 48);
}

INSTANTIATE_TEST_SUITE_P(
    All, Arrangements,
    ::testing::Values(
        Arrangement{"3x2", {"--taps", "3", "--stagers", "2"}, "tap", "mapped"},
        Arrangement{"2x3", {"--taps", "2", "--stagers", "3"}, "tap", "mapped"},
        Arrangement{
            "fabric", {"--taps", "3", "--stagers", "2", "--transport", "fabric"}, "tap", "fabric"},
        Arrangement{"rxm",
                    {"--taps", "2", "--transport", "fabric", "--provider", "tcp;ofi_rxm"},
                    "tap",
                    "fabric"},
        Arrangement{"at_stagers",
                    {"--taps", "2", "--stagers", "3", "--placement", "stager"},
                    "stager",
                    "mapped"},
        Arrangement{"file", {"--taps", "3", "--transport", "file"}, "tap", "file"},
        Arrangement{"raw_file",
                    {"--taps", "2", "--transport", "file", "--placement", "stager"},
                    "stager",
                    "file"},
        Arrangement{"two_pass", {"--taps", "2", "--strategy", "two-pass"}, "tap", "mapped"},
        Arrangement{
            "zstd", {"--taps", "5", "--stagers", "2", "--compress", "zstd"}, "tap", "mapped"},
        Arrangement{"deflate", {"--compress", "deflate"}, "tap", "mapped"}),
    [](const auto& test) { return test.param.name; });

TEST_F(Replay, AMalformedRowKeepsTheFramesBeforeIt) {
  const Outcome outcome = run({"replay", sample("surplus_field.dump"), "--taps", "2", "-o", "out"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("surplus_field.dump, line 21: 5 fields expected, 6 found"));
  EXPECT_EQ(steps_of().size(), 1);
}

TEST_F(Replay, ParsesOnlyWhatTheTapsNeedAndStillRefusesARejectedRow) {
  // The filters keep a tenth, but nearly all of the frames 3 and 4. The last frame has a mistake.
  // Some remarks have as many words as a row, and follow a row that is kept.
  const Words remarks{"\n# A remark.\n", "#1 1 Cu 0.5 0.5 0.5 1 1\n\n", "\n# 1 0.5 0.5 0.5 1 1\n"};
  std::string text;
  for (int frame = 0; frame < 8; ++frame) {
    text += fmt::format(
        "ITEM: TIMESTEP\n{}\nITEM: NUMBER OF ATOMS\n9000\nITEM: BOX BOUNDS pp pp pp\n0 2\n0 2\n0 "
        "2\nITEM: ATOMS id type element xs ys zs vx c_pe\n",
        frame);
    for (int i = 1; i <= 9000; ++i) {
      const bool is_kept = frame == 3 || frame == 4 ? i % 10 != 0 : (i + frame) % 10 == 0;
      text += fmt::format("{} {} {} {:g} 0.25 {:e} {} {}\n{}", i + frame, i % 7,
                          i % 3 ? "Cu" : "Al", i / 9001.0, 1.0 / i,
                          frame == 7 && i == 5000 ? "1.5.2" : fmt::to_string(std::sin(i + frame)),
                          is_kept ? i : -i, i % 1000 == 5 ? remarks.at(i / 1000 % 3) : "");
    }
  }
  write("a.dump", text);
  write("a.c",
        "FILTER bool f(record r) { return r.c_pe > 0 || 1 / (r.type - 1) > 5; }\n"
        "FIELD double vx(record r) { return -r.c_pe; }\n");
  for (const Words& chosen : {Words{"-e", "c_pe > 0"},
                              {"-e", "c_pe > 0", "--fields", "type,element", "--taps", "3"},
                              {"-e", "c_pe > 0", "--fields", "z,vx", "--taps", "2"},
                              {"-f", "a.c"}}) {
    SCOPED_TRACE(testing::PrintToString(chosen));
    for (const char* placement : {"tap", "stager"}) {
      const Outcome outcome = run(Words{"replay", "a.dump", "--when-late", "wait", "--placement",
                                        placement, "--overwrite", "-o", placement} +
                                  chosen);
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, HasSubstr("line 68208: '1.5.2' is not a number"));
      EXPECT_THAT(stored(placement), Each(Field(&StepSummary::placement, placement)));
    }
    const auto steps = steps_of("tap");
    const auto reference = steps_of("stager");
    ASSERT_EQ(steps.size(), 7);
    EXPECT_GE(steps[6].table.rows, 900);
    for (size_t s = 0; s < steps.size(); ++s)
      expect_same_values(steps[s].table, reference.at(s).table);
  }
}

TEST_F(Replay, StagersThatStartBeforeARefusalLeaveTheOldRunAlone) {
  write_uneven_dump();
  output_of({"replay", "a.dump", "-e", "id < 3", "-o", "out"});
  const std::string journal = posix::read_file(path("out/journal"));
  for (const char* stagers : {"1", "2"}) {
    const Outcome outcome =
        run({"replay", "a.dump", "-e", "vx > 0", "--stagers", stagers, "--overwrite", "-o", "out"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("vx"), Not(HasSubstr("stager "))));
    EXPECT_EQ(posix::read_file(path("out/journal")), journal);
  }
}

TEST_F(Replay, AnInterruptDuringTheCheckLeavesTheOldRunAlone) {
  write_uneven_dump();
  output_of({"replay", "a.dump", "-e", "id < 3", "-o", "out"});
  const std::string journal = posix::read_file(path("out/journal"));
  for (const Words& how : {Words{"--stagers", "2"}, {"--transport", "file"}}) {
    // The compiler waits for the locks of its cache, which keeps the check from ending.
    std::vector<posix::File> locks;
    for (const char digit : std::string("0123456789abcdef")) {
      locks.emplace_back(Path(path("cache")) / fmt::format("{}.lock", digit), O_RDWR | O_CREAT);
      try_lock(locks.back(), posix::LockKind::exclusive);
    }
    const auto replay =
        start(Words{"replay", "a.dump", "-e", "id > " + std::to_string(how[1].size()),
                    "--overwrite", "-o", "out"} +
              how);
    wait_until([&] {
      const std::string status =
          posix::read_file(fmt::format("/proc/{}/status", replay->child().pid()));
      const uint64_t caught = std::stoull(status.substr(status.find("SigCgt:") + 7), nullptr, 16);
      return (caught >> (SIGINT - 1) & 1) != 0;
    });
    replay->child().signal(SIGINT);
    locks.clear();
    const Outcome outcome = replay->finish();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.err, "jitstager: interrupted\n");
    EXPECT_EQ(posix::read_file(path("out/journal")), journal);
  }
}

TEST_F(Replay, ATruncatedLastFrameIsAWarningAlsoOnStandardInput) {
  const Outcome outcome =
      run({"replay", "-", "--to", "csv", "--fields", "id"}, sample("truncated_frame.dump"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("timestep 10 is incomplete"));
  EXPECT_EQ(outcome.out, "step,timestep,id\n0,0,1\n0,0,2\n");
}

TEST_F(Replay, AFrameWithoutTheColumnIsStoredUnfilteredOrSkipped) {
  const auto frame = [](const char* column) {
    return fmt::format("ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: ATOMS {}\n1\n2\n",
                       column);
  };
  write("a.dump", frame("y") + frame("x") + frame("y"));
  const Outcome outcome = run({"replay", "a.dump", "-e", "x > 1", "--to", "csv"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("unknown column 'x'"));
  EXPECT_EQ(outcome.out, "step,timestep,y,x\n0,0,1,\n0,0,2,\n1,0,,2\n2,0,1,\n2,0,2,\n");
  output_of({"replay", "a.dump", "-e", "x > 1", "--on-mismatch", "skip", "-o", "out"});
  const Json listed = Json::parse(output_of({"ls", "out", "--json"}));
  EXPECT_EQ(listed["steps"].size(), 1);
  EXPECT_EQ(listed["gaps"].size(), 2);
}

TEST_F(Replay, ExportedFilesLoseNothing) {
  for (const std::string name :
       {"lmp_triclinic_allcoords.dump", "lmp_thresh_empty.dump", "triclinic_bounds.dump"}) {
    output_of({"replay", sample(name), "--overwrite", "-o", "out"});
    const auto original = read_steps({sample(name)});
    for (const std::string format : {"lammps", "openpmd"}) {
      output_of({"export", "out", "--to", format, "--overwrite", "-o", "exported"});
      const auto again = read_steps({path("exported")});
      ASSERT_EQ(again.size(), original.size());
      for (size_t s = 0; s < again.size(); ++s) {
        EXPECT_EQ(again[s].info, original[s].info) << name << format;
        std::vector<size_t> given(original[s].table.schema.size());
        std::iota(given.begin(), given.end(), 0);
        expect_same_values(format == "lammps" ? again[s].table : again[s].table.select(given),
                           original[s].table);
      }
    }
  }
  EXPECT_EQ(output_of({"export", "out", "--to", "csv", "--fields", "x,y,z"}),
            "step,timestep,x,y,z\n0,0,5.5,5.5,5\n0,0,0,0,0\n");
}

TEST_F(Replay, ATypeThatADumpCannotShowIsWarnedOf) {
  write("a.c", "FIELD long big(record r) { return 9007199254740993; }");
  EXPECT_THAT(
      run({"replay", sample("comment_line.dump"), "-f", "a.c", "--to", "lammps", "-o", "b.dump"})
          .err,
      HasSubstr("--columns big:i64"));
  EXPECT_THAT(output_of({"replay", "b.dump", "--columns", "big:i64", "--to", "csv"}),
              HasSubstr(",9007199254740993\n"));
}

TEST_F(Replay, AnEmptyFrameBeforeTypeLabelsIsNoMismatch) {
  const std::string start = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n";
  write("a.dump", "ITEM: UNITS\nmetal\n" + start + "0\nITEM: ATOMS id type\n" + start +
                      "1\nITEM: ATOMS id type\n1 Cu\n");
  const Outcome outcome =
      run({"replay", "a.dump", "-e", "is(type, \"Cu\")", "--to", "h5md", "-o", "a.h5md"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(Replay, CsvKeepsTextAsText) {
  write("a.dump",
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: ATOMS element =x\n=1+1 -1\na\"b 0.1\n");
  EXPECT_EQ(output_of({"replay", "a.dump", "--to", "csv"}),
            "step,timestep,element,\"'=x\"\n0,0,\"'=1+1\",-1\n0,0,\"a\"\"b\",0.1\n");
}

TEST_F(Replay, StepsTimestepsAndLoopsChooseFrames) {
  const Words start = {"replay", sample("count_changes.dump"), "--to", "csv", "--fields", "id"};
  EXPECT_EQ(output_of(start + Words{"--steps", "1", "--loop", "2"}),
            "step,timestep,id\n0,1,1\n1,1,1\n");
  EXPECT_EQ(output_of(start + Words{"--timesteps", "2-"}), "step,timestep,id\n0,2,1\n0,2,2\n");
}

TEST_F(Replay, FollowsADumpAsItIsWritten) {
  const std::string frame = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: ATOMS x\n1.25\n";
  const posix::File dump(Path(path("a.dump")), O_WRONLY | O_CREAT);
  dump.write(frame + frame.substr(0, frame.size() - 2));
  const auto replay = start({"replay", "a.dump", "--follow", "-o", "out"});
  wait_until([this] { return stored().size() == 1; });
  dump.write("9\n");
  wait_until([this] { return stored().size() == 2; });
  replay->child().signal(SIGINT);
  EXPECT_EQ(replay->finish().status, 0);
  EXPECT_THAT(steps_of().at(1).column("x"), ElementsAre(1.29));
}

TEST_F(Replay, CheckShowsRangesAndWhatWouldBeKept) {
  write("a.c",
        "FIELD double twice(record r) { return 2 * r.x; } FILTER bool f(record r) { return r.id == "
        "2; }");
  const Json stream = Json::parse(
      output_of({"check", "-f", "a.c", "--on", sample("time_units.dump"), "--json"}))["streams"][0];
  EXPECT_EQ(stream["columns"][0],
            (Json{{"name", "id"}, {"type", "i64"}, {"min", 1}, {"max", 2}, {"nan", 0}}));
  EXPECT_EQ(stream["records_in"], 4);
  EXPECT_EQ(stream["records_out"], 2);
  EXPECT_EQ(stream["new_columns"][0]["max"], 4);
  EXPECT_GT(stream["nanoseconds_per_record"], 0);
  EXPECT_THAT(output_of({"check", "-f", "a.c", "--columns", "id:i64,x:f32", "--emit", "c"}),
              HasSubstr("float x;"));
}

}  // namespace
}  // namespace jitstager::tests
