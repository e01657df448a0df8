// Transforms on stagers that are played by threads, against plain loops and against each other.
#include <numeric>
#include <random>

#include "formats/posix/error.hpp"
#include "stager/transform/chain.hpp"
#include "tests/support/stager_threads.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using wire::Type;

struct Result {
  wire::Table records;
  wire::Table bonds;
  std::vector<files::Dataset> auxiliary;
};

/// The first stager gets nothing, and later ones ever more.
Result transform_on(uint32_t stagers, const wire::Table& table, const wire::Box& box,
                    const stager::TransformOptions& options, uint64_t memory = UINT64_MAX) {
  std::vector<wire::Table> records(stagers);
  std::vector<wire::Table> bonds(stagers);
  Result result;
  as_stagers(stagers, [&](stager::Communicator& communicator) {
    const auto border = [&](uint64_t rank) {
      return rank == stagers ? table.rows : table.rows * (rank * rank - rank) / (stagers * stagers);
    };
    const uint32_t rank = communicator.rank();
    stager::TransformContext context{communicator, box, memory};
    const auto done = transform(context, table.slice(border(rank), border(rank + 1) - border(rank)),
                                stager::Transforms(options));
    records[rank] = done.data.records();
    bonds[rank] = done.bonds.value_or(wire::Table());
    if (communicator.leads()) result.auxiliary = context.auxiliary;
  });
  return {concatenate(records), concatenate(bonds), result.auxiliary};
}

wire::Table atoms_in(const wire::Box& box, uint64_t count, std::mt19937& random,
                     bool is_flat = false) {
  wire::Table table = wire::Table::allocate(
      {{"id", Type::i64}, {"x"}, {"y"}, {"z"}, {"kind", Type::i8}, {"name", Type::text}}, count);
  std::uniform_real_distribution<double> fraction(-0.02, 1.02);
  for (uint64_t row = 0; row < count; ++row) {
    table.values<int64_t>(0)[row] = static_cast<int64_t>(row);
    const wire::Vector3 at{fraction(random), fraction(random), is_flat ? 0.5 : fraction(random)};
    for (size_t i = 0; i < 3; ++i)
      table.values<double>(1 + i)[row] =
          box.lo[i] + at[0] * box.cell[0][i] + at[1] * box.cell[1][i] + at[2] * box.cell[2][i];
    table.values<int8_t>(4)[row] = static_cast<int8_t>(random() % 5 - 2);
    std::ranges::copy("long name " + std::to_string(random() % 30),
                      table.values<wire::Text>(5)[row].bytes.begin());
  }
  return table;
}

const wire::Box tilted =
    wire::Box::bounded({-1, 0, 2}, {9, 8, 9}, wire::Vector3{4, -3, 2}, "pp pp pp");

TEST(Transforms, AWholeChainGivesTheSameBitsOnAnyNumberOfStagers) {
  std::mt19937 random(1);
  const stager::TransformOptions options = {{"bonds", {"0.2,0.6"}},
                                            {"histogram", {"x=7,y=0:5:4"}},
                                            {"binned-mean", {"z,coordination=5"}},
                                            {"sort-by", {"-kind,hilbert"}},
                                            {"partition", {"x=3,z=2"}},
                                            {"overlap", {"0.7"}},
                                            {"index", {"x,coordination"}}};
  for (const uint64_t count : {0, 1, 5000}) {
    const wire::Table table = atoms_in(tilted, count, random);
    const Result alone = transform_on(1, table, tilted, options);
    for (const uint32_t stagers : {2, 5}) {
      const Result shared = transform_on(stagers, table, tilted, options);
      expect_same_values(shared.records, alone.records);
      expect_same_values(shared.bonds, alone.bonds);
      EXPECT_TRUE(Json(shared.auxiliary) == Json(alone.auxiliary));
    }
  }
}

TEST(Transforms, SortsAreStableWithNanLastAndKeysThatShareTheirLeadingBits) {
  std::mt19937 random(2);
  const wire::Table table = atoms_in(tilted, 3000, random);
  const std::array<double, 8> odd = {NAN, -NAN, 0.0, -0.0, INFINITY, -HUGE_VAL, 1e300, -1e-300};
  for (double& x : std::span(table.values<double>(1), table.rows))
    x = random() % 3 == 0 ? odd[random() % odd.size()]
                          : 1 + 0x1p-52 * static_cast<double>(random() % 500);
  const auto x = [&](uint64_t row) { return table.at<double>(1, row); };
  const auto name = [&](uint64_t row) {
    return std::pair(std::string(table.at<wire::Text>(5, row).view()), -table.at<int8_t>(4, row));
  };
  const std::map<std::string, std::function<bool(uint64_t, uint64_t)>> orderings = {
      {"x", [&](uint64_t a,
                uint64_t b) { return x(a) < x(b) || (!std::isnan(x(a)) && std::isnan(x(b))); }},
      {"-x", [&](uint64_t a,
                 uint64_t b) { return x(a) > x(b) || (!std::isnan(x(a)) && std::isnan(x(b))); }},
      {"name,-kind", [&](uint64_t a, uint64_t b) { return name(a) < name(b); }}};
  for (const auto& [keys, is_before] : orderings) {
    std::vector<uint64_t> rows(table.rows);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::sort(rows, [&before = is_before](uint64_t a, uint64_t b) {
      return before(a, b) || (!before(b, a) && a < b);
    });
    for (const uint32_t stagers : {1, 3})
      expect_same_values(transform_on(stagers, table, tilted, {{"sort-by", {keys}}}).records,
                         table.take(rows));
  }
}

TEST(Transforms, ASortBalancesTheStagersEvenWhereAllKeysTie) {
  const wire::Table table = wire::Table::allocate({{"x"}}, 40000);
  as_stagers(4, [&](stager::Communicator& communicator) {
    stager::TransformContext context{communicator};
    const auto sorted =
        transform(context, table.slice(0, communicator.rank() == 2 ? table.rows : 0),
                  stager::Transforms({{"sort-by", {"x"}}}));
    EXPECT_NEAR(sorted.data.records().rows, 10000, 200);
  });
}

TEST(Transforms, AHilbertCurveStepsFromEachCellToANeighbour) {
  for (const int depth : {8, 1}) {
    const wire::Table table = wire::Table::allocate({{"x"}, {"y"}, {"z"}}, 64 * depth);
    for (int row = 0; row < 64 * depth; ++row) {
      for (int axis = 0; axis < 3; ++axis)
        table.values<double>(axis)[row] = (row >> 3 * axis & 7) + 0.5;
    }
    const wire::Box box = wire::Box::bounded({}, {8, 8, 8}, std::nullopt, "pp pp pp");
    const wire::Table path = transform_on(2, table, box, {{"sort-by", {"hilbert"}}}).records;
    for (uint64_t row = 1; row < path.rows; ++row) {
      double distance = 0;
      for (size_t axis = 0; axis < 3; ++axis)
        distance += std::abs(path.number(axis, row) - path.number(axis, row - 1));
      ASSERT_EQ(distance, 1) << row;
    }
  }
}

double nearest_image(const wire::Table& table, const wire::Box& box, uint64_t a, uint64_t b) {
  double least = INFINITY;
  for (int shift = 0; shift < 125; ++shift) {
    const std::array<int, 3> edges = {shift % 5 - 2, shift / 5 % 5 - 2, shift / 25 - 2};
    double square = 0;
    for (size_t i = 0; i < 3; ++i) {
      double difference = table.values<double>(1 + i)[b] - table.values<double>(1 + i)[a];
      for (size_t axis = 0; axis < 3; ++axis)
        difference += box.periodic(axis) ? edges[axis] * box.cell[axis][i] : 0;
      square += difference * difference;
    }
    least = std::min(least, square);
  }
  return std::sqrt(least);
}

TEST(Transforms, BondsAreThoseOfAPlainLoopInThinFlatOpenAndTiltedCells) {
  std::mt19937 random(3);
  const std::vector<std::pair<wire::Box, bool>> cells = {
      {tilted, false},
      {wire::Box::bounded({}, {12, 9, 1.2}, std::nullopt, "pp ff pp"), false},
      {wire::Box::bounded({0, 0, -0.1}, {12, 12, 0.1}, wire::Vector3{5, 0, 0}, "pp pp pp"), true},
      {wire::Box::general({1, 2, 3}, {{{0, 5, 1}, {1, 0, 6}, {7, 1, 0}}}, "pp ss pp"), false}};
  for (const auto& [box, is_flat] : cells) {
    const wire::Table table = atoms_in(box, 90, random, is_flat);
    table.values<double>(2)[5] = NAN;
    if (!box.periodic(1))
      table.values<double>(2)[6] = box.shape == wire::Box::Shape::general ? 40 : 1e30;
    std::vector<std::array<double, 3>> expected;
    std::vector<double> coordination(table.rows);
    for (uint64_t a = 0; a < table.rows; ++a) {
      for (uint64_t b = a + 1; b < table.rows; ++b) {
        const double distance = a == 6 || b == 6 ? NAN : nearest_image(table, box, a, b);
        if (!(distance >= 0.8 && distance < 2.2)) continue;
        expected.push_back({static_cast<double>(a), static_cast<double>(b), distance});
        ++coordination[a];
        ++coordination[b];
      }
    }
    if (box.periodic(1) || box.shape == wire::Box::Shape::general)
      table.values<double>(1)[6] = INFINITY;
    ASSERT_GT(expected.size(), 50);
    for (const uint32_t stagers : {1, 4}) {
      const Result found = transform_on(stagers, table, box, {{"bonds", {"0.8,2.2"}}});
      EXPECT_EQ((Step{{}, found.records}.column("coordination")), coordination);
      ASSERT_EQ(found.bonds.rows, expected.size());
      for (size_t p = 0; p < expected.size(); ++p) {
        for (size_t c = 0; c < 3; ++c) ASSERT_NEAR(found.bonds.number(c, p), expected[p][c], 1e-12);
      }
    }
  }
}

std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Transforms, TooLittleMemoryIsRefusedWithAnAmountThatSuffices) {
  std::mt19937 random(4);
  const wire::Table table = atoms_in(tilted, 20000, random);
  const stager::TransformOptions sort = {{"sort-by", {"x"}}};
  const std::string refusal = refusal_of([&] { transform_on(3, table, tilted, sort, 1 << 20); });
  ASSERT_THAT(refusal, HasSubstr("--sort-by needs --stager-memory "));
  const uint64_t mebibytes = std::stoull(refusal.substr(refusal.find("memory ") + 7));
  EXPECT_EQ(transform_on(3, table, tilted, sort, mebibytes << 20).records.rows, table.rows);
  for (const char* cutoff : {"3", "1000"}) {
    EXPECT_THAT(refusal_of([&] { transform_on(2, table, tilted, {{"bonds", {cutoff}}}); }),
                HasSubstr("the limit is 2000 neighbours"));
  }
}

TEST(Transforms, WrongOptionsAreNamed) {
  const std::vector<std::pair<stager::TransformOptions, std::string>> cases = {
      {{{"bonds", {"2,1"}}}, "the smaller first"},
      {{{"bonds", {"1,5,2,5"}}}, "two distances"},
      {{{"histogram", {"x=1:0:5"}}}, "LO below HI"},
      {{{"histogram", {"x=2000,y=2000"}}}, "more than the limit"},
      {{{"binned-mean", {"x=5"}}}, "a column and one or two axes"},
      {{{"partition", {"w=4"}}}, "slabs as in x=4"},
      {{{"partition", {"x"}}}, "needs an integer"},
      {{{"overlap", {"1"}}}, "goes with a --partition"},
      {{{"sort-by", {"idd"}}}, "no stored column"},
      {{{"index", {"name"}}}, "is text"}};
  for (const auto& wrong : cases) {
    EXPECT_THAT(
        refusal_of([&] {
          refuse_misfit(stager::Transforms(wrong.first)
                            .misfit({{"id", Type::i64}, {"x"}, {"y"}, {"name", Type::text}}));
        }),
        HasSubstr(wrong.second));
  }
}

TEST(Communicator, ScattersAndMovesBordersOnAnyNumberOfStagers) {
  std::mt19937 random(5);
  const wire::Table all = atoms_in(tilted, 12, random);
  for (uint32_t size = 1; size <= 11; ++size) {
    const auto draw_borders = [&] {
      std::vector<uint64_t> borders{0, all.rows};
      while (borders.size() <= size) borders.push_back(random() % (all.rows + 1));
      std::ranges::sort(borders);
      return borders;
    };
    const std::vector<uint64_t> from = draw_borders();
    const std::vector<uint64_t> to = draw_borders();
    as_stagers(size, [&](stager::Communicator& communicator) {
      const uint32_t rank = communicator.rank();
      std::vector<uint32_t> ranks(communicator.leads() ? size : 0);
      std::iota(ranks.begin(), ranks.end(), 0);
      EXPECT_EQ(communicator.scatter(ranks), rank);
      expect_same_values(
          communicator.redistribute(all.slice(from[rank], from[rank + 1] - from[rank]), from, to),
          all.slice(to[rank], to[rank + 1] - to[rank]));
    });
  }
}

TEST(Transforms, AFailureOnOneStagerEndsTheJobOnAll) {
  std::atomic<int> failures = 0;
  EXPECT_THROW(as_stagers(3,
                          [&](stager::Communicator& communicator) {
                            const std::shared_ptr<void> counted(
                                nullptr, [&](void*) { failures += std::uncaught_exceptions(); });
                            if (communicator.rank() == 2) throw Error("no room");
                            communicator.exchange({"a", "b", "c"});
                          }),
               Error);
  EXPECT_EQ(failures, 3);
}

using LiveTransforms = Workspace;

TEST_F(LiveTransforms, AreSwappedAndOutlastAChangeOfSnippet) {
  const auto stagers =
      start_stagers({"--sort-by=-id", "-e", "id % 10 == 0", "--when-late", "wait"}, 2);
  Simulation simulation(3);
  const auto step_after = [&](const Words& change) {
    if (!change.empty()) output_of(Words{"swap", "out"} + change);
    simulation.step();
    simulation.flush();
  };
  step_after({});
  step_after({"-e", "id % 10 == 1"});
  const Outcome refused = run({"swap", "out", "--sort-by", "energy"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("'energy', which is no stored column"));
  step_after({"--sort-by", "none"});
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  const std::vector<Step> steps = steps_of();
  EXPECT_THAT(steps.at(0).column("id"), ElementsAre(30, 20, 10));
  EXPECT_THAT(steps.at(1).column("id"), ElementsAre(21, 11, 1));
  EXPECT_THAT(steps.at(2).column("id"), ElementsAre(1, 11, 21));
  EXPECT_THAT(output_of({"ls", "out"}),
              HasSubstr("operator 2 from step 1: -e 'id % 10 == 1' --sort-by -id"));
}

TEST_F(LiveTransforms, BondsAreRefusedWithoutZOrAmongGhosts) {
  write("a.dump",
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: ATOMS id x y z\n1 1 1 1\n2 1 1 6\n");
  EXPECT_THAT(run({"replay", "a.dump", "--bonds", "0,1", "--fields", "id,x,y", "-o", "flat"}).err,
              HasSubstr("--bonds needs 'z'"));
  output_of({"replay", "a.dump", "--partition", "z=2", "--overlap", "4", "-o", "out"});
  EXPECT_THAT(run({"replay", "out", "--bonds", "0,1", "-o", "twice"}).err,
              HasSubstr("repeats of --overlap"));
}

TEST_F(LiveTransforms, AStepThatTheyRefuseIsStoredAsItCame) {
  const auto stagers = start_stagers({"--sort-by=-id", "--stager-memory", "100"}, 2);
  Simulation simulation(2);
  simulation.step();
  simulation.close();
  const Outcome outcome = stagers->finish();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("needs --stager-memory 1MiB"));
  EXPECT_EQ(steps_of().at(0).column("id").front(), 1);
  EXPECT_THAT(output_of({"ls", "out"}), HasSubstr("untransformed: "));
}

}  // namespace
}  // namespace jitstager::tests
