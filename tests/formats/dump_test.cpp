#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>
#include <regex>

#include "apps/cli/values.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/posix/error.hpp"
#include "tests/formats/fuzz/bodies.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

std::string frame(int timestep, int count, const std::string& columns, const std::string& rows) {
  return fmt::format(
      "ITEM: TIMESTEP\n{}\nITEM: NUMBER OF ATOMS\n{}\nITEM: BOX BOUNDS pp pp fs\n0 10\n0 10\n0 "
      "10\nITEM: ATOMS {}\n{}",
      timestep, count, columns, rows);
}

class Dump : public Workspace {
 protected:
  std::vector<Step> read(const Words& names, const wire::Schema& columns = {}, size_t threads = 1) {
    return read_steps(
        names, {.columns = columns, .threads = threads, .warn = [this](const std::string& message) {
                  warnings += message + "\n";
                }});
  }
  std::vector<Step> read_text(const std::string& text) { return read({write("a.dump", text)}); }
  std::vector<Step> read_sample(const std::string& name) {
    return read({source_path("tests/formats/dumps/" + name)});
  }

  std::string refusal_of(const std::string& text, size_t threads = 1) {
    try {
      read({write("a.dump", text)}, {}, threads);
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  }

  void expect_manifest(const Path& folder) {
    std::ifstream manifest(folder / "manifest.tsv");
    std::string line;
    std::getline(manifest, line);
    int files = 0;
    for (; std::getline(manifest, line); ++files) {
      const Words cells = split(line, '\t');
      SCOPED_TRACE(cells[0]);
      if (cells[0] == "surplus_field.dump") continue;  // Its error has a test of its own.
      const std::vector<Step> steps = read({folder / cells[0]});
      uint64_t rows = 0;
      double ids = 0;
      for (const Step& step : steps) {
        rows += step.table.rows;
        if (cells[3].empty()) continue;
        for (const double id : step.column("id")) ids += id;
      }
      EXPECT_EQ(steps.size(), std::stoul(cells[1]));
      EXPECT_EQ(rows, std::stoul(cells[2]));
      if (!cells[3].empty()) EXPECT_EQ(ids, std::stod(cells[3]));
    }
    EXPECT_GT(files, 10);
  }

  std::string warnings;
};

TEST_F(Dump, OwnSamplesHaveTheirManifestsCounts) {
  expect_manifest(source_path("tests/formats/dumps"));
}

TEST_F(Dump, PublicSamplesHaveTheirManifestsCounts) {
  const char* folder = std::getenv("JITSTAGER_PUBLIC_DUMPS");
  if (folder == nullptr) GTEST_SKIP() << "JITSTAGER_PUBLIC_DUMPS names no folder of samples";
  expect_manifest(folder);
}

TEST_F(Dump, TriclinicBoundsGiveTheCell) {
  const wire::Box box = read_sample("triclinic_bounds.dump").at(0).info.box;
  EXPECT_EQ(box.lo, (wire::Vector3{0, 0, 0}));
  EXPECT_THAT(box.cell,
              ElementsAre(ElementsAre(10, 0, 0), ElementsAre(-2, 10, 0), ElementsAre(3, 1, 10)));
}

TEST_F(Dump, UnitsLastAndTimeIsPerFrame) {
  const auto steps = read_sample("time_units.dump");
  EXPECT_EQ(steps.at(1).info.units, "metal");
  EXPECT_EQ(steps.at(0).info.time, 0);
  EXPECT_EQ(steps.at(1).info.time, 0.0125);
}

TEST_F(Dump, OpenPmdPositionsIncludeTheirOffsets) {
  using ::testing::DoubleEq;
  EXPECT_THAT(read_sample("position_offset.h5").at(0).column("x"),
              ElementsAre(DoubleEq(20.5e-6), DoubleEq(41.5e-6), DoubleEq(62.5e-6)));
  const auto steps = read_sample("species_absent_first.h5");
  EXPECT_THAT((std::array{steps.at(0).table.rows, steps.at(1).table.rows, steps.at(2).table.rows}),
              ElementsAre(0, 2, 3));
}

TEST_F(Dump, AnUnterminatedLastLineIsReadWithAWarning) {
  EXPECT_EQ(read_sample("cut_mid_number.dump").at(1).column("z").at(1), -3.2);
  EXPECT_THAT(warnings, HasSubstr("unterminated"));
}

TEST_F(Dump, ACutAnywhereInTheLastFrameKeepsTheFirstAndWarns) {
  const std::string first = frame(0, 1, "id element x", "1 Cu 1.5\n");
  const std::string second =
      "ITEM: TIME\n0.5\n" + frame(10, 2, "id element x", "1 Cu -2.5e-3\n2 Al -2.5e-3\n");
  for (size_t size = 1; size < second.size(); ++size) {
    warnings.clear();
    const auto steps = read_text(first + second.substr(0, size));
    ASSERT_FALSE(steps.empty());
    EXPECT_TRUE(steps.size() == 1 ? warnings.find("incomplete") != std::string::npos
                                  : warnings.find("unterminated") != std::string::npos)
        << size << warnings;
  }
}

TEST_F(Dump, MalformedInputNamesLineAndCause) {
  EXPECT_THAT(refusal_of(posix::read_file(source_path("tests/formats/dumps/surplus_field.dump"))),
              HasSubstr("a.dump, line 21: 5 fields expected, 6 found"));
  EXPECT_THAT(refusal_of(frame(0, 2, "id x", "1 1\n# note\n2\n")),
              HasSubstr("line 12: 2 fields expected, 1 found"));
  EXPECT_THAT(refusal_of(frame(0, 1, "id x", "1 1.0abc\n")),
              HasSubstr("line 10: '1.0abc' is not a number"));
  EXPECT_THAT(refusal_of(frame(0, 1, "id x", "1.5 1\n")), HasSubstr("'1.5' is not an integer"));
  EXPECT_THAT(refusal_of(frame(0, 1, "id x", "1 1,5\n")), HasSubstr("decimal comma"));
  EXPECT_THAT(refusal_of(frame(0, 2, "id", "1\n") + frame(1, 1, "id", "1\n")),
              HasSubstr("has 1 rows, but its header says 2"));
  EXPECT_THAT(refusal_of(frame(0, 1, "id", "1\n2\n")), HasSubstr("more rows than its header says"));
  EXPECT_THAT(refusal_of(frame(0, 1, "\xb5", "1\n")), HasSubstr("not UTF-8"));
  EXPECT_THAT(refusal_of("1 1 0.5 0.5 0.5\n"), HasSubstr("header no"));
  EXPECT_THAT(refusal_of(std::string("\xff\xfeI\0T\0E\0M\0", 10)), HasSubstr("UTF-16"));
}

TEST_F(Dump, LimitsAreRefusedAndCountsAllocateNothing) {
  std::string names;
  for (int c = 0; c < 5000; ++c) names += fmt::format("c_{} ", c);
  EXPECT_THAT(refusal_of(frame(0, 0, names, "")), HasSubstr("limit of 4096"));
  EXPECT_THAT(refusal_of(frame(0, 1, "id", std::string(2 << 20, '1') + "\n")),
              HasSubstr("limit of 1 MiB"));
  EXPECT_THAT(refusal_of(frame(0, 1, "element", std::string(33, 'A') + "\n")),
              HasSubstr("limit of 32"));
  EXPECT_TRUE(
      read_text(
          "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n9000000000000000000\nITEM: ATOMS id\n1\n")
          .empty());
}

TEST_F(Dump, ValuesOfEveryPrintfFormatAreExact) {
  const Step step =
      read_text(frame(0, 3, "id x y",
                      "9007199254740993 nan -inf\n+2,+1.5E+00,0x1.8p1\n1e+06 6.69514e-320 1e999\n"))
          .at(0);
  EXPECT_EQ(step.table.at<int64_t>(0, 0), 9007199254740993);
  EXPECT_EQ(step.table.at<int64_t>(0, 2), 1000000);
  EXPECT_THAT(step.column("x"), ElementsAre(::testing::IsNan(), 1.5, 6.69514e-320));
  EXPECT_THAT(step.column("y"), ElementsAre(-HUGE_VAL, 3, INFINITY));
}

TEST_F(Dump, TypesComeFromNamesExceptForLabels) {
  const auto steps =
      read_text(frame(0, 1, "id type ix c_n i_f note x x", "1 2 0 3 4 5 6 7\n") +
                frame(0, 1, "type id Symbol", "c3-h1 1 Cu\n") + frame(0, 0, "type id", ""));
  EXPECT_EQ(describe(steps.at(0).table.schema),
            "id:i64, type:i32, ix:i32, c_n:f64, i_f:i32, note:f64, x:f64, x_2:f64");
  EXPECT_EQ(describe(steps.at(1).table.schema), "type:text, id:i64, Symbol:text");
  EXPECT_EQ(describe(steps.at(2).table.schema), "type:text, id:i64");
  EXPECT_EQ(steps[1].table.at<wire::Text>(0, 0).view(), "c3-h1");
}

TEST_F(Dump, ALocalDumpMayHaveAnyLabel) {
  const Step step =
      read_text("ITEM: TIMESTEP\n0\nITEM: NUMBER OF MY PAIRS\n1\nITEM: MY PAIRS index c_d\n1 2.5\n")
          .at(0);
  EXPECT_EQ(describe(step.table.schema), "index:i64, c_d:f64");
}

TEST_F(Dump, OldHeadersWithoutNamesAreDumpAtomOrAsTold) {
  EXPECT_EQ(describe(read_text(frame(0, 1, "", "1 1 0.5 0.5 0.5\n")).at(0).table.schema),
            "id:i64, type:i32, xs:f64, ys:f64, zs:f64");
  EXPECT_THAT(warnings, HasSubstr("--columns"));
  EXPECT_THAT(refusal_of(frame(0, 1, "", "1 0.5\n")), HasSubstr("--columns"));
  EXPECT_THAT(read({path("a.dump")}, apps::parse_columns({"id", "q"})).at(0).column("q"),
              ElementsAre(0.5));
}

TEST_F(Dump, FilesAsPeopleSaveThemReadAlike) {
  const std::string clean = frame(0, 2, "id element x", "1 Cu 1.5\n2 Al 2.5\n") +
                            frame(5, 1, "id element x", "3 Fe 3.5\n");
  const auto replaced = [&clean](const char* pattern, const char* with) {
    return std::regex_replace(clean, std::regex(pattern), with);
  };
  const auto expected = read_text(clean);
  for (const std::string& text :
       {replaced("\n", "\r\n"), replaced("\n", "\r"), "\xef\xbb\xbf" + clean, replaced(" ", "\t"),
        replaced(" ", "   "), replaced("\n", " \n\n  "), replaced("\n", "\n# note\n"),
        "# title\n" + clean, clean.substr(0, clean.size() - 1)}) {
    const auto steps = read({write("Kühl test.dump", text)});
    ASSERT_EQ(steps.size(), 2) << text;
    for (size_t s = 0; s < 2; ++s) {
      EXPECT_EQ(steps[s].info, expected[s].info);
      expect_same_values(steps[s].table, expected[s].table);
    }
  }
}

TEST_F(Dump, CompressedFilesReadAlike) {
  write("a", frame(0, 2, "id", "1\n2\n"));
  for (const std::string tool : {"gzip", "bzip2", "xz", "zstd"}) {
    EXPECT_THAT(
        read({write("packed", start_program({tool, "-c", "a"})->finish().out)}).at(0).column("id"),
        ElementsAre(1, 2))
        << tool;
  }
}

TEST_F(Dump, SeriesAreInNumericOrderAndRanksAreJoined) {
  Words lexical;
  for (const int timestep : {0, 1000, 200}) {
    lexical.push_back(write(fmt::format("d.{}", timestep), frame(timestep, 1, "id", "1\n")));
    for (const int rank : {0, 2, 10})
      write(fmt::format("r.{}.{}", rank, timestep),
            frame(timestep, 1, "id", fmt::format("{}\n", rank)));
  }
  for (const Words& names : {lexical, Words{path("d.*")}, Words{path("r.%.*")}}) {
    std::vector<int64_t> timesteps;
    for (const Step& step : read(names)) timesteps.push_back(step.info.timestep);
    EXPECT_THAT(timesteps, ElementsAre(0, 200, 1000));
  }
  EXPECT_THAT(read({path("r.%.200")}).at(0).column("id"), ElementsAre(0, 2, 10));
  EXPECT_THROW(read({path("none.*")}), UsageError);
}

TEST_F(Dump, ThreadsReadTheSameValuesAndTheFirstMistake) {
  std::mt19937_64 random(1);
  std::vector<double> values(10000);
  std::string rows;
  for (double& value : values) {
    value = std::ldexp(std::uniform_real_distribution<>(-1, 1)(random),
                       static_cast<int>(random() % 600) - 300);
    rows += fmt::format("{:.17g}\n", value);
  }
  EXPECT_EQ(read({write("a.dump", frame(0, 10000, "x", rows))}, {}, 3).at(0).column("x"), values);
  EXPECT_THAT(refusal_of(frame(0, 20002, "x", rows + "1x\n" + rows + "2x\n"), 4),
              HasSubstr("line 10010: '1x'"));
}

TEST_F(Dump, ShortNumbersAreReadAsStrtodReadsThem) {
  std::mt19937_64 random(7);
  const auto digits = [&](size_t count) {
    return fmt::format("{:020}", random()).substr(20 - count);
  };
  std::vector<double> reals;
  std::vector<double> integers;
  std::string rows;
  for (int row = 0; row < 20000; ++row) {
    const std::string sign = std::array{"-", "-", "", "", "+"}[random() % 5];
    const std::string integer = sign + digits(1 + random() % 15);
    const std::string whole = random() % 9 == 0 ? "" : digits(1 + random() % 17);
    const std::string real = sign + whole +
                             (!whole.empty() && random() % 9 == 0
                                  ? ""
                                  : "." + digits(random() % 17 + (whole.empty() ? 1 : 0))) +
                             (random() % 20 == 0 ? "e-3" : "");
    reals.push_back(std::strtod(real.c_str(), nullptr));
    integers.push_back(std::stod(integer));
    const auto gap = [&] { return std::array{" ", " ", "\t", ", ", "    "}[random() % 5]; };
    rows += fmt::format("{}{}{}{}{}", random() % 9 == 0 ? " " : "", real, gap(), integer,
                        std::array{"\n", "\n", " \n", "\r\n"}[random() % 4]);
    if (row % 3000 == 0) rows += std::array{"\n", "# 1\n"}[random() % 2];
  }
  const Step step = read_text(frame(0, 20000, "x id", rows)).at(0);
  EXPECT_TRUE(step.table.bytes(0) ==
              std::string_view(reinterpret_cast<char*>(reals.data()), 160000));
  EXPECT_EQ(step.column("id"), integers);
}

TEST_F(Dump, AMistakeAmongPlainRowsIsFoundAtItsLine) {
  std::string rows;
  for (int row = 0; row < 700; ++row) rows += fmt::format("{} {}.25\n", row % 5, row);
  for (const char* wrong :
       {"1", "1 2 3", "1\n1 2 3", "1 #2", "1 2.5.5", "1 -", "1 .", "1 -.", "1 2-3", "1 --2", "1 2x",
        "1 x2", "1.5 2", "2147483648 2", "1 2\xb0", "1 2/3", "1 2:"}) {
    const int count = 1401 + static_cast<int>(std::ranges::count(std::string(wrong), '\n'));
    EXPECT_THAT(refusal_of(frame(0, count, "type x", fmt::format("{0}{1}\n{0}", rows, wrong))),
                HasSubstr("line 710: "))
        << wrong;
  }
  EXPECT_THAT(refusal_of(frame(0, 1400, "type x", rows) + frame(1, 700, "type x", rows)),
              HasSubstr("line 710: timestep 0 has 700 rows"));
}

TEST_F(Dump, CheckingAColumnRefusesExactlyWhatParsingItDoes) {
  const wire::Table table = wire::Table::allocate({{"a", wire::Type::i32},
                                                   {"b", wire::Type::f64},
                                                   {"c", wire::Type::i64},
                                                   {"d", wire::Type::f32},
                                                   {"e", wire::Type::u8}},
                                                  40);
  wire::Table unparsed = table;
  std::ranges::fill(unparsed.columns, nullptr);
  const Words odd = {
      "nan", "-inf", "0x1p3", "#",    "1 2",   "2147483647",          "2147483648", "-2147483649",
      "",    "\n",   "1\n2",  "\xb5", "1e400", "9223372036854775808", "1,"};
  std::mt19937 random(5);
  int refused = 0;
  constexpr int trials = 20000;
  for (int trial = 0; trial < trials; ++trial) {
    std::string word = trial % 8 == 0 ? odd[random() % odd.size()] : "";
    for (size_t length = 1 + random() % 6; trial % 8 != 0 && word.size() < length;)
      word += "0011223399..--+eE"[random() % 17];
    // The word lands at every place of a block of 64 characters, and some runs of digits span one.
    if (trial % 16 == 1) word.insert(random() % word.size(), 70, '0');
    const uint64_t place = 5 * 10 + random() % (5 * 20);
    std::string text;
    for (uint64_t i = 0; i < 5 * table.rows; ++i) {
      const bool is_real = is_float(table.schema[i % 5].type);
      text += i == place ? word
              : is_real  ? (trial % 3 == 0 ? "-1.25e-07" : "0.5")
                         : std::to_string(random() % 200);
      text += i % 5 == 4 ? '\n' : ' ';
    }
    const auto parsed = files::parse_rows(text, table, 0).value_or(files::BadRow{});
    const auto checked = files::parse_rows(text, unparsed, 0).value_or(files::BadRow{});
    ASSERT_EQ(std::tie(checked.line, checked.cause), std::tie(parsed.line, parsed.cause)) << word;
    refused += parsed.cause.empty() ? 0 : 1;
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(trials / 4), testing::Lt(trials * 9 / 10)));
}

TEST_F(Dump, MutationsAreReadOrRefusedButNeverCrash) {
  std::mt19937 random(2);
  for (const std::string name :
       {"dumps/lmp_thresh_empty.dump", "inputs/copper.yaml", "inputs/copper.extxyz"}) {
    const std::string sound = posix::read_file(source_path("tests/formats/" + name));
    int accepted = 0;
    for (int trial = 0; trial < 3000; ++trial) {
      std::string text = sound;
      text.replace(random() % text.size(), random() % 4, random() % 3,
                   "0 \n-e#\r.I\0[\"=:"[random() % 14]);
      accepted += try_dump(text) ? 1 : 0;
    }
    EXPECT_GT(accepted, 100) << name;
    EXPECT_LT(accepted, 2900) << name;
  }
}

}  // namespace
}  // namespace jitstager::tests
