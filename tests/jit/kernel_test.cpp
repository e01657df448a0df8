#include "jit/kernel.hpp"

#include <fmt/format.h>

#include <cfenv>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "formats/posix/error.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using wire::Strategy;

/// The host's, and the older ones that it can run.
Words cpus() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") ? Words{"", "x86-64", "x86-64-v3"} : Words{"", "x86-64"};
#else
  return {""};
#endif
}

jit::Kernel compile(const jit::KernelPlan& plan) {
  jit::Compilation compilation = jit::provider().compile(plan);
  if (!compilation.ok()) throw Error(compilation.diagnostics);
  return {std::move(compilation), plan};
}

wire::Table table_of(const Words& names, const std::vector<std::vector<double>>& columns) {
  wire::Schema schema;
  for (const std::string& name : names) schema.push_back({name});
  wire::Table table = wire::Table::allocate(schema, columns[0].size());
  for (size_t c = 0; c < names.size(); ++c)
    std::memcpy(table.columns[c], columns[c].data(), 8 * table.rows);
  return table;
}

Step cook(const wire::Operator& op, const wire::Table& table, const wire::StepInfo& info = {},
          jit::Progress* seen = nullptr) {
  const jit::Kernel kernel = compile({op, wire::packed_layout(table.schema)});
  jit::Progress progress;
  return {info, kernel.cook({0, info, jit::bind(kernel.compilation().parameters, op.parameters)},
                            table, seen != nullptr ? *seen : progress)};
}

/// Random columns, some in arrays of their own and some in packed or padded structs, forwards or
/// backwards.
struct RandomInput {
  RandomInput(std::mt19937_64& random, uint64_t least)
      : count(least + (random() % 4 == 0 ? random() % 40 : random() % 3000)) {
    const size_t columns = 1 + random() % (least == 0 && random() % 4 == 0 ? 60 : 10);
    for (uint32_t array = 0; layout.columns.size() < columns; ++array) {
      const size_t first = layout.columns.size();
      int64_t size = 0;
      for (size_t members = 1 + random() % 4; members > 0; --members) {
        const auto type = static_cast<wire::Type>(random() % (layout.columns.empty() ? 10 : 11));
        layout.columns.push_back({fmt::format("c{}", layout.columns.size()), type});
        layout.access.push_back({array, size});
        size += static_cast<int64_t>(width(type) + random() % 2 * (random() % 9));
      }
      std::string& bytes = memory.emplace_back(size * (count + 1), '\0');
      std::ranges::generate(bytes,
                            [&] { return static_cast<char>(random() % 8 == 0 ? 0 : random()); });
      const bool backwards = random() % 5 == 0;
      for (size_t c = first; c < layout.columns.size(); ++c)
        layout.access[c].stride = backwards ? -size : size;
      bases.push_back(bytes.data() + (backwards ? size * count : 0));
    }
  }

  wire::Table packed() const {
    wire::Table table = wire::Table::allocate(layout.columns, count);
    for (size_t c = 0; c < table.schema.size(); ++c) {
      const auto [array, offset, stride, scale] = layout.access[c];
      wire::pack_values(table.schema[c].type, bases[array] + offset, stride, count,
                        table.columns[c]);
    }
    return table;
  }

  uint64_t count;
  wire::Layout layout;
  std::deque<std::string> memory;
  std::vector<const char*> bases;
};

TEST(Kernel, MatchesAScalarReferenceOnRandomSchemasStridesAndCounts) {
  std::mt19937_64 random(5);
  for (size_t trial = 0; trial < 45; ++trial) {
    // The last are large enough to be streamed past the cache.
    const RandomInput input(random, trial < 36 ? 0 : 400'000);
    const wire::Table records = input.packed();
    const double cut =
        trial % 6 == 0 || input.count == 0 ? -HUGE_VAL : records.number(0, random() % input.count);
    const wire::Operator op{
        "PARAM double cut;\nFILTER bool f(record r) { return !((double)r.c0 < cut); }\n"
        "FIELD double g(record r) { return 3.0 * r.c0 + 1; }",
        "t.c",
        false,
        {{"cut", fmt::to_string(cut)}}};
    const std::array strategies = {Strategy::fused, Strategy::two_pass, Strategy::sparse,
                                   Strategy::dense, Strategy::clustered};
    const jit::Kernel kernel =
        compile({op, input.layout, strategies.at(trial % 5), cpus()[trial % cpus().size()]});
    wire::Table actual = wire::Table::allocate(kernel.compilation().output, input.count);
    jit::Scratch scratch;
    jit::Progress progress;
    // After a first chunk, the columns may go on from anywhere in a line of the cache.
    const uint64_t first = trial % 4 == 1 ? std::min<uint64_t>(input.count, 21) : 0;
    std::vector<const char*> rest = input.bases;
    for (const auto [array, offset, stride, scale] : input.layout.access)
      rest[array] = input.bases[array] + static_cast<int64_t>(first) * stride;
    const jit::Arguments arguments = jit::bind(kernel.compilation().parameters, op.parameters);
    for (const auto& [bases, count] : {std::pair(input.bases, first), {rest, input.count - first}})
      ASSERT_TRUE(kernel.run({0, {}, arguments}, bases, count, actual.columns, INFINITY, scratch,
                             progress));
    actual.rows = progress.kept;

    wire::Table expected = wire::Table::allocate(actual.schema, input.count);
    expected.rows = 0;
    for (uint64_t i = 0; i < input.count; ++i) {
      if (records.number(0, i) < cut) continue;
      for (size_t c = 0; c < records.schema.size(); ++c) {
        const size_t size = width(records.schema[c].type);
        std::memcpy(expected.columns[c] + expected.rows * size, records.columns[c] + i * size,
                    size);
      }
      const double g = 3.0 * records.number(0, i) + 1;
      reinterpret_cast<double*>(expected.columns.back())[expected.rows++] = std::isnan(g) ? NAN : g;
    }
    SCOPED_TRACE(trial);
    expect_same_values(actual, expected);
  }
}

TEST(Kernel, MathsGivesTheSameBitsInEveryWidthAndIsCloseToLibm) {
  const std::map<std::string, double (*)(double)> reference = {
      {"sin", std::sin},    {"cos", std::cos},     {"tan", std::tan},       {"asin", std::asin},
      {"acos", std::acos},  {"atan", std::atan},   {"sinh", std::sinh},     {"cosh", std::cosh},
      {"tanh", std::tanh},  {"asinh", std::asinh}, {"acosh", std::acosh},   {"atanh", std::atanh},
      {"exp", std::exp},    {"exp2", std::exp2},   {"expm1", std::expm1},   {"log", std::log},
      {"log2", std::log2},  {"log10", std::log10}, {"log1p", std::log1p},   {"cbrt", std::cbrt},
      {"erf", std::erf},    {"erfc", std::erfc},   {"tgamma", std::tgamma}, {"sqrt", std::sqrt},
      {"round", std::round}};
  std::string source =
      "FIELD double two(record r) { return pow(fabs(r.x), 0.3) + atan2(r.x, 2) + hypot(r.x, 1) + "
      "lgamma(r.x) + exp10(r.x); }\n";
  for (const auto& [name, function] : reference)
    source += fmt::format("FIELD double f_{0}(record r) {{ return {0}(r.x); }}\n", name);
  std::mt19937_64 random(6);
  std::vector<double> x = {0.0, -0.0, INFINITY, -HUGE_VAL, NAN, 5e-324, 1, -1};
  while (x.size() < 20000)
    x.push_back(std::ldexp(std::uniform_real_distribution<>(-1, 1)(random),
                           static_cast<int>(random() % (x.size() % 3 == 0 ? 200 : 8)) - 2));
  const wire::Table input = table_of({"x"}, {x});

  jit::Progress progress;
  std::vector<wire::Table> one_by_one;
  const jit::Kernel scalar = compile({{source}, wire::packed_layout(input.schema)});
  for (uint64_t i = 0; i < input.rows; i += 10)
    one_by_one.push_back(scalar.cook({0, {}, {}}, input.slice(i, 10), progress));
  const Step expected{{}, concatenate(one_by_one)};
  for (const std::string& cpu : cpus()) {
    const jit::Kernel kernel = compile(
        {{source}, wire::packed_layout(input.schema), Strategy::fused, cpu, jit::Listing::ir});
    if (cpu == "x86-64-v3")
      EXPECT_THAT(kernel.compilation().listing, HasSubstr("call <4 x double> @Sleef_cinz_expd4"));
    expect_same_values(kernel.cook({0, {}, {}}, input, progress), expected.table);
  }
  for (const auto& [name, function] : reference) {
    const std::vector<double> values = expected.column("f_" + name);
    for (size_t i = 0; i < x.size(); ++i) {
      if (std::abs(x[i]) < 20)
        ASSERT_THAT(values[i], ::testing::NanSensitiveDoubleEq(function(x[i])))
            << name << " " << x[i];
    }
  }
}

TEST(Kernel, ABoxFilterIsVectorisedAndTheSandboxAddsNothingToIt) {
  jit::KernelPlan plan{{"x > 0 && x < 1 && y > 0 && y < 1 && z > 0 && z < 1", "-e", true},
                       {{{"x"}, {"y"}, {"z"}}, {{0, 0, 24}, {0, 8, 24}, {0, 16, 24}}},
                       Strategy::fused,
                       "x86_64-linux-gnu:x86-64-v3",
                       jit::Listing::assembly};
  const jit::Compilation checked = jit::provider().compile(plan);
  EXPECT_THAT(checked.listing, ::testing::ContainsRegex("vcmp[a-z]*pd[^\n]*ymm"));
  EXPECT_THAT(checked.listing, Not(HasSubstr("gather")));
  plan.checked = false;
  const auto lines = [](const std::string& text) { return std::ranges::count(text, '\n'); };
  EXPECT_LE(lines(checked.listing), lines(jit::provider().compile(plan).listing) * 103 / 100);
  plan.cpu = "aarch64-linux-gnu:neoverse-v1";
  EXPECT_THAT(jit::provider().compile(plan).listing, HasSubstr("fcm"));
}

TEST(Kernel, CoordinatesFollowFromEveryOtherForm) {
  for (const Step& step :
       read_steps({source_path("tests/formats/dumps/lmp_triclinic_allcoords.dump")})) {
    for (const std::string form : {"s", "u", "su"}) {
      const Words names = {"x" + form, "y" + form, "z" + form};
      const wire::Table input =
          table_of(names, {step.column(names[0]), step.column(names[1]), step.column(names[2])});
      const Step derived = cook({.fields = {"x", "y", "z"}}, input, step.info);
      int compared = 0;
      for (uint64_t i = 0; i < input.rows; ++i) {
        // LAMMPS wraps only now and then, so an atom that it has left outside has another image.
        const auto is_inside = [&](const char* name) {
          return std::abs(step.column(name)[i] - 0.5) < 0.5 - 1e-9;
        };
        if (form != "s" && !std::ranges::all_of(std::array{"xs", "ys", "zs"}, is_inside)) continue;
        for (const char* axis : {"x", "y", "z"})
          EXPECT_NEAR(derived.column(axis)[i], step.column(axis)[i], 1e-12) << form;
        ++compared;
      }
      EXPECT_GT(compared, 50);
    }
  }
}

TEST(Kernel, ABadCoordinateSpoilsOnlyItsOwnAxis) {
  const wire::StepInfo info{.box = wire::Box::bounded({0, 0, 0}, {10, 10, 10}, {}, "pp pp pp")};
  EXPECT_THAT(cook({}, table_of({"xs", "zs"}, {{0.1}, {NAN}}), info).column("x"), ElementsAre(1));
  EXPECT_THAT(cook({}, table_of({"xu", "zu"}, {{-9}, {HUGE_VAL}}), info).column("x"),
              ElementsAre(1));
}

TEST(Kernel, AHundredRunawaysGiveUpTheRestOfTheBlock) {
  std::vector<double> x(1000);
  std::iota(x.begin(), x.end(), 0);
  jit::Progress progress;
  const Step kept = cook({"FILTER bool f(record r) { while ((int)r.x % 2) {} return false; }"},
                         table_of({"x"}, {x}), {}, &progress);
  EXPECT_EQ(progress.faults.count, 100 + 800);
  EXPECT_THAT(
      (std::array{kept.column("x").at(98), kept.column("x").at(99), kept.column("x").at(100)}),
      ElementsAre(197, 199, 200));
}

TEST(Kernel, IsAbandonedPastItsDeadline) {
  const wire::Table input = table_of({"x"}, {std::vector<double>(100)});
  const jit::Kernel kernel = compile({{}, wire::packed_layout(input.schema)});
  const wire::Table output = wire::Table::allocate(input.schema, 100);
  jit::Scratch scratch;
  jit::Progress progress;
  EXPECT_FALSE(kernel.run({0, {}, {}}, input.columns, 100, output.columns, 0, scratch, progress));
  EXPECT_EQ(progress.records_in, 0);
}

TEST(Kernel, ATableThatTakesTooLongIsKeptAsFaulted) {
  const wire::Table input = table_of({"x"}, {std::vector<double>(100000, 1)});
  const jit::Kernel kernel = compile({{"FIELD double f(record r) { for (int i = 0; i < 900000; "
                                       "i++) r.x = sin(r.x); return r.x; }\n"
                                       "FILTER bool g(record r) { return f(r) < 0; }"},
                                      wire::packed_layout(input.schema)});
  jit::Progress progress;
  const Step kept{{}, kernel.cook({0, {}, {}}, input, progress, 0.01)};
  EXPECT_EQ(progress.faults, (wire::Faults{100000, 0, wire::FaultKind::time_limit}));
  EXPECT_EQ(kept.column("x"), std::vector<double>(100000, 1));
  EXPECT_TRUE(std::isnan(kept.column("f").back()));
}

TEST(Kernel, IgnoresAndKeepsTheHostsFloatingPointModes) {
  const wire::Table input = table_of({"x"}, {{0, 3}});
  const jit::Kernel kernel = compile(
      {{"FIELD double f(record r) { return 1 / r.x; }"}, wire::packed_layout(input.schema)});
  jit::Progress progress;
  std::fesetround(FE_UPWARD);
  feenableexcept(FE_DIVBYZERO);
  const Step result{{}, kernel.cook({0, {}, {}}, input, progress)};
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetenv(FE_DFL_ENV);
  EXPECT_THAT(result.column("f"), ElementsAre(INFINITY, 0x1.5555555555555p-2));
}

TEST(Kernel, SampleRecordDoesNotDependOnTheOrderOfColumns) {
  std::vector<double> a(2000);
  std::iota(a.begin(), a.end(), 0);
  const std::vector<double> b(2000, 1);
  const wire::Operator op{"sample_record(r, 0.1)", "-e", true};
  const std::vector<double> kept = cook(op, table_of({"a", "b"}, {a, b})).column("a");
  EXPECT_EQ(cook(op, table_of({"b", "a"}, {b, a})).column("a"), kept);
  EXPECT_NE(cook(op, table_of({"a", "b"}, {a, a})).column("a"), kept);
  EXPECT_NEAR(static_cast<double>(kept.size()), 200, 50);
}

TEST(Kernel, ColumnNamesStayText) {
  const Words names = {"a;}*/int", "double", "c_my-id", "9lives", "__js_fault"};
  const Step kept = cook({"double_ > 1 && c_my_id > 0", "-e", true},
                         table_of(names, {{1, 2}, {1, 2}, {1, 2}, {1, 2}, {1, 2}}));
  EXPECT_EQ(column_names(kept.table.schema), names);
  EXPECT_THAT(kept.column(names[0]), ElementsAre(2));
}

TEST(Kernel, AnExpressionsMistakeIsShownWhereItWasTyped) {
  const auto compile_expression = [](const std::string& text) {
    return jit::provider().compile({{text, "-e", true}, wire::packed_layout({{"x"}, {"c_pe"}})});
  };
  const jit::Compilation unknown = compile_expression("x > 1 && x < cpe");
  EXPECT_EQ(unknown.outcome, jit::Compilation::Outcome::mismatch);
  EXPECT_EQ(unknown.diagnostics,
            "-e:1:14: error: unknown column 'cpe'. Did you mean 'c_pe'? Available: x, c_pe\n"
            "  x > 1 && x < cpe\n               ^\n");
  EXPECT_THAT(compile_expression("x > ").diagnostics,
              HasSubstr("-e:1:5: error: expected expression"));
  EXPECT_THAT(compile_expression("x = 1").diagnostics, HasSubstr("-e:1:3: error: '=' assigns"));
  EXPECT_TRUE(compile_expression("r.x > step.lo[0] /* x */ && x < 1e5 // c_pe").ok());
}

}  // namespace
}  // namespace jitstager::tests
