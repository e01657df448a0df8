#include <fcntl.h>

#include <random>

#include "formats/files/checksum.hpp"
#include "formats/files/journal.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using Stored = Workspace;

TEST_F(Stored, AJournalSurvivesATornLineAndHasOneWriter) {
  {
    files::Journal journal(path("journal"));
    journal.add_gap({"atoms", 1, 10, "first"});
    EXPECT_THROW(files::Journal{path("journal")}, UsageError);
  }
  posix::File(Path(path("journal")), O_WRONLY | O_APPEND).write("0123456789abcdef {\"gap\":{\"str");
  files::Journal(path("journal")).add_gap({"atoms", 2, 20, "second"});
  const files::JournalContents contents = files::read_journal(path("journal"));
  EXPECT_EQ(contents.gaps.at("atoms").at(1).reason, "first");
  EXPECT_EQ(contents.gaps.at("atoms").at(2).reason, "second");
  EXPECT_EQ(contents.damaged_lines, 0);
}

TEST_F(Stored, AJournalCutAtAnyByteGoesOnUndamagedAndStillShowsAFlippedOne) {
  files::Journal(path("whole")).add_gap({"atoms", 1, 10, "first"});
  const std::string whole = posix::read_file(path("whole"));
  const auto continued = [this](const std::string& text) {
    posix::publish_file(path("journal"), {text}, posix::Durability::visible);
    files::Journal(path("journal")).add_step({.stream = "atoms", .step = 2});
    return files::read_journal(path("journal"));
  };
  for (size_t size = whole.find('\n'); size <= whole.size(); ++size) {
    const files::JournalContents contents = continued(whole.substr(0, size));
    EXPECT_EQ(contents.damaged_lines, 0) << size;
    EXPECT_EQ(contents.gaps.size(), size + 1 >= whole.size()) << size;
    EXPECT_TRUE(contents.steps.at("atoms").contains(2)) << size;
  }
  std::string flipped = whole;
  flipped[whole.find("first")] ^= 1;
  EXPECT_EQ(continued(flipped).damaged_lines, 1);
  EXPECT_EQ(continued(flipped + "0123").damaged_lines, 1);
}

TEST_F(Stored, ChecksumsJoinAtAnySplit) {
  std::mt19937 random(4);
  const wire::Table table =
      wire::Table::allocate({{"a", wire::Type::u8}, {"b"}, {"c", wire::Type::text}}, 37);
  for (size_t c = 0; c < 3; ++c) {
    std::generate_n(table.columns[c], table.bytes(c).size(),
                    [&] { return static_cast<char>(random()); });
    const uint64_t whole = files::Checksum::of(table, c).value;
    for (uint64_t split = 0; split <= 37; ++split) {
      files::Checksum joined = files::Checksum::of(table.slice(0, split), c);
      joined.append(files::Checksum::of(table.slice(split, 37 - split), c));
      EXPECT_EQ(joined.value, whole);
    }
    table.columns[c][5] ^= 1;
    EXPECT_NE(files::Checksum::of(table, c).value, whole);
  }
}

TEST_F(Stored, RecordNamesNeverCollide) {
  Words paths;
  for (const auto& name : openpmd::name_records(
           {{"c_s[1]"}, {"c_s_1"}, {"velocity"}, {"vx"}, {"position"}, {"x"}, {"a/b"}})) {
    paths.push_back(name.path());
  }
  EXPECT_THAT(paths,
              ElementsAre("c_s_1", "c_s_1_", "velocity", "vx", "position_", "position/x", "a_b"));
}

TEST_F(Stored, AFlippedValueIsNoticedOnExport) {
  write("a.dump", "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: ATOMS element\nNeedle\n");
  output_of({"replay", "a.dump", "-o", "out"});
  std::string bytes = posix::read_file(path("out/atoms_000000.h5"));
  bytes.at(bytes.find("Needle")) = 'n';
  write("out/atoms_000000.h5", bytes);
  const Outcome outcome = run({"export", "out", "--to", "csv"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("does not match its checksum"));
}

TEST_F(Stored, AFlippedByteInACompressedChunkIsNoticed) {
  std::string dump = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1000\nITEM: ATOMS x\n";
  for (int row = 0; row < 1000; ++row) dump += std::to_string(row * 0.37) + "\n";
  write("a.dump", dump);
  for (const char* compression : {"zstd", "deflate"}) {
    output_of({"replay", "a.dump", "-o", "out", "--overwrite", "--compress", compression});
    output_of({"verify", "out"});
    const auto [offset, size] = stored().at(0).seal.value().columns.at(0);
    std::string bytes = posix::read_file(path("out/atoms_000000.h5"));
    bytes.at(offset + size / 2) ^= 1;
    write("out/atoms_000000.h5", bytes);
    EXPECT_EQ(run({"verify", "out"}).status, 1) << compression;
  }
}

TEST_F(Stored, MorePiecesThanOneSystemCallTakesAreAllWritten) {
  const std::string digits = "0123456789";
  std::vector<std::string_view> pieces;
  std::string expected(3, '\0');
  for (size_t p = 0; p < 3000; ++p) expected += pieces.emplace_back(digits.data(), p % 11);
  posix::File(Path(path("file")), O_WRONLY | O_CREAT).write_all_at(3, pieces);
  EXPECT_EQ(posix::read_file(path("file")), expected);
}

// The sample is never regenerated. A new format version gets a folder and a test beside it.
TEST_F(Stored, FormatVersionOneStillOpensAndRecovers) {
  std::filesystem::copy(source_path("tests/formats/samples/v1"), path("out"),
                        std::filesystem::copy_options::recursive);
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("operator 1 from step 0: -e 'x > cut' cut=1"));
  EXPECT_THAT(output_of({"recover", "out"}), HasSubstr("stored 1 step;"));
  EXPECT_EQ(output_of({"export", "out", "--to", "csv"}),
            "step,timestep,id,type,x,y,z\n0,0,2,1,2,2,2\n1,10,2,1,2,2,2\n");
  const auto steps = steps_of();
  EXPECT_EQ(steps.at(0).info.box, steps.at(1).info.box);
  EXPECT_EQ(steps[0].info.units, "metal");
  EXPECT_EQ(steps[1].info.time, 0.0125);
  output_of({"verify", "out"});
}

// Its spilled step was cooked in the tap with the stored step's quantile, ids and steered value.
TEST_F(Stored, FormatVersionTwoStillOpensRecoversAndContinues) {
  std::filesystem::copy(source_path("tests/formats/samples/v2"), path("out"),
                        std::filesystem::copy_options::recursive);
  EXPECT_THAT(output_of({"verify", "out"}), HasSubstr("1 step and 1 spill file: 0 problems"));
  EXPECT_THAT(output_of({"ls", "out", "--kernel", "0"}), HasSubstr("jitstager_kernel"));
  output_of({"run", "-o", "out", "--append", "--",
             posix::installed_path("libexec/jitstager-ticker"), "0", "1", "2", "3", "8", "0", "1"});
  EXPECT_EQ(
      output_of({"export", "out", "--to", "csv", "--fields", "id,steered"}),
      "step,timestep,id,steered\n0,0,3,0\n0,0,4,0\n0,0,5,0\n0,0,6,0\n0,0,7,0\n1,1,2,1\n2,2,1,2\n");
  const auto auxiliary =
      files::read_step_header({path("out/atoms_000001.h5")}, "atoms", 1).auxiliary;
  const auto bytes_of = [&auxiliary](const char* name) {
    return std::ranges::find(auxiliary, name, &files::Dataset::path)->bytes;
  };
  EXPECT_EQ(bytes_of("histograms/rest/counts"),
            files::Dataset::of<uint64_t>("", std::array<uint64_t, 2>{3, 4}).bytes);
  EXPECT_EQ(bytes_of("tags/id/mean"), files::Dataset::of<double>("", std::array{2.0}).bytes);
}

// One run in each layout, sorted, indexed and binned. Under `steps` it also has bonds, and its
// second step is spilled.
TEST_F(Stored, FormatVersionThreeStillOpensInEveryLayout) {
  std::filesystem::copy(source_path("tests/formats/samples/v3"), path(""),
                        std::filesystem::copy_options::recursive);
  EXPECT_THAT(output_of({"recover", "steps"}), HasSubstr("stored 1 step;"));
  for (const char* out : {"steps", "parts", "packed"}) {
    output_of({"verify", out});
    EXPECT_EQ(output_of({"export", out, "--stream", "atoms", "--to", "csv", "--fields", "id,x",
                         "--where", "x > 1"}),
              "step,timestep,id,x\n0,0,1,2\n0,0,2,4\n1,10,1,2\n1,10,2,3\n");
  }
  EXPECT_EQ(output_of({"export", "steps", "--stream", "bonds", "--to", "csv"}),
            "step,timestep,id1,id2,distance\n0,0,3,1,1\n1,10,3,1,1\n1,10,1,2,1\n");
  for (const char* out : {"steps", "parts"}) {
    EXPECT_EQ(output_of({"export", out, "--stream", "atoms", "--to", "csv", "--array", "rho"}),
              "step,timestep,i,j,rho\n0,0,0,0,0\n0,0,0,1,0\n0,0,1,0,1\n0,0,1,1,2\n"
              "1,10,0,0,0\n1,10,0,1,0\n1,10,1,0,11\n1,10,1,1,12\n");
  }
}

// Two taps stored a step and spilled the next. A later simulation could spill neither of its two.
TEST_F(Stored, FormatVersionFourStillOpensAndKnowsItsSimulations) {
  const auto copy_sample = [this](const char* from, const char* to) {
    std::filesystem::copy(source_path(from), path(to), std::filesystem::copy_options::recursive);
  };
  copy_sample("tests/formats/samples/v4", "out");
  EXPECT_THAT(output_of({"recover", "out"}), HasSubstr("stored 1 step;"));
  EXPECT_EQ(output_of({"export", "out", "--to", "csv"}),
            "step,timestep,id,x\n0,0,18,18\n0,0,19,19\n1,1,17,18\n1,1,18,19\n");
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("step 3 (timestep 11) is absent"));
  EXPECT_THAT(output_of({"verify", "out"}), HasSubstr("0 problems, 2 gaps"));
  // The journal proves that these very blocks are stored.
  copy_sample("tests/formats/samples/v4/spill", "again");
  EXPECT_THAT(output_of({"recover", "out", "--spill-dir", "again"}), HasSubstr("stored 0 steps"));
}

}  // namespace
}  // namespace jitstager::tests
