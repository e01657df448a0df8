// Kernels that run a filter's tests in stages must give what the general kernel gives.
#include <fmt/format.h>

#include <numeric>
#include <random>

#include "stager/cook/kernel_cache.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

struct StagedCase {
  const char* source;
  size_t tests;
};

/// Several windows and a part of a tile, with NaN and zeros among the values.
wire::Table scattered_records() {
  wire::Table table = wire::Table::allocate({{"id", wire::Type::i64}, {"x"}, {"y"}, {"z"}}, 20005);
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (uint64_t row = 0; row < table.rows; ++row) {
    table.values<int64_t>(0)[row] = static_cast<int64_t>(row);
    for (size_t c = 1; c < 4; ++c)
      table.values<double>(c)[row] = random() % 100 == 0   ? NAN
                                     : random() % 100 == 0 ? 0
                                                           : uniform(random);
  }
  return table;
}

class Stages : public Workspace, public ::testing::WithParamInterface<StagedCase> {
 protected:
  jit::KernelPlan plan(std::vector<uint32_t> stages = {},
                       wire::Strategy strategy = wire::Strategy::fused) const {
    const std::string source = GetParam().source;
    return jit::plan_for({source, "case.c", source.find(';') == std::string::npos},
                         wire::packed_layout(records_.schema), {strategy, {}, std::move(stages)});
  }

  /// The stored bytes and the faults.
  std::string outcome(const jit::KernelPlan& chosen) {
    const auto kernel = kernels_.kernel(chosen);
    jit::Progress progress;
    const jit::Arguments arguments = jit::bind(kernel->compilation().parameters, {});
    const wire::Table kept = kernel->cook({0, {}, arguments}, records_, progress);
    EXPECT_TRUE(kept.rows > 0 && kept.rows < records_.rows);
    std::string all = fmt::format("{} {} ", progress.faults.count, progress.faults.line);
    for (size_t c = 0; c < kept.schema.size(); ++c) all += kept.bytes(c);
    return all;
  }

  wire::Table records_ = scattered_records();
  stager::KernelCache kernels_;
};

TEST_P(Stages, GiveTheSameBitsInAnyOrder) {
  const auto general = kernels_.compile(plan());
  ASSERT_EQ(general->tests.size(), GetParam().tests) << general->diagnostics;
  // This strategy neither splits filters nor packs FIELDs.
  const std::string expected = outcome(plan({}, wire::Strategy::two_pass));
  EXPECT_TRUE(outcome(plan()) == expected);
  if (general->tests.empty()) return;
  std::vector<uint32_t> backwards;
  for (size_t t = general->tests.size(); t-- > 0;) backwards.push_back(1U << t);
  const uint32_t all = std::reduce(backwards.begin(), backwards.end());
  for (const std::vector<uint32_t>& stages : {backwards, {1, all - 1}}) {
    EXPECT_THAT(kernels_.compile(plan(stages))->source, HasSubstr("STAGED = 1"));
    EXPECT_TRUE(outcome(plan(stages)) == expected);
  }
}

const StagedCase staged_cases[] = {
    {"exp(sin(y * z)) + pow(z, 1.7) > 1.2 && x < 0.02", 2},
    {"x > 0.9 || !(log(y) < -0.1) || (z > 0.5 && x / y > 3)", 3},
    {"PARAM double cut = 0.5;\n"
     "FIELD double f(record r) { return exp(r.x) / r.y; }\n"
     "FILTER bool a(record r) { if (r.x > cut) return false; return sqrt(r.y) > 0.3; }\n"
     "FILTER bool b(record r) { return sample(r.id, 0.5); }",
     3},
    {"FIELD double f(record r) { return cos(r.x); }\n"
     "FILTER bool a(record r) {\n"
     "  if (!(sin(r.x) > 0)) return false;\n"
     "  assert(r.y != 0);\n"
     "  return r.z > 0.5;\n"
     "}",
     2},
    {"sin(x) > 0 && id % 7 != 0 && 100 / (id % 7) > 30", 0},
    {"static const double t[2] = {0.1, 0.9};\n"
     "FILTER bool a(record r) { return sin(r.x) > t[r.id % 3] && r.y > 0; }",
     0},
    {"x > 0 && y > 0", 0}};

INSTANTIATE_TEST_SUITE_P(Filters, Stages, ::testing::ValuesIn(staged_cases));

}  // namespace
}  // namespace jitstager::tests
