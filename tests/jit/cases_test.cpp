// Runs each snippet in cases/ on the same 40 records. A case ends with lines that say what must
// happen:
//
//   //= keeps COUNT                   how many records come out
//   //= first NAME VALUE VALUE ...    a column's first values
//   //= faults COUNT LINE TEXT        the faults (none by default), and the first's line and kind
//   //= refused LINE TEXT             it is refused, with TEXT in an error at LINE
//
// Record i, from 0, has id i+1, type i%4+1, x i/2, y -i, element Cu if i is even and else Al, and
// c_s[k] = 10i+k for k from 1 to 3.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "stager/features/whole_step.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

wire::Table records() {
  using enum wire::Type;
  wire::Table table = wire::Table::allocate({{"id", i64},
                                             {"type", i32},
                                             {"x"},
                                             {"y"},
                                             {"element", text},
                                             {"c_s[1]"},
                                             {"c_s[2]"},
                                             {"c_s[3]"}},
                                            40);
  const auto put = [&table](size_t column, int row, auto value) {
    std::memcpy(table.columns[column] + row * sizeof value, &value, sizeof value);
  };
  for (int i = 0; i < 40; ++i) {
    put(0, i, int64_t{i + 1});
    put(1, i, i % 4 + 1);
    put(2, i, i / 2.0);
    put(3, i, -1.0 * i);
    put(4, i, i % 2 == 0 ? wire::Text{{'C', 'u'}} : wire::Text{{'A', 'l'}});
    for (int k = 1; k <= 3; ++k) put(4 + k, i, 10.0 * i + k);
  }
  return table;
}

Words case_names() {
  Words names;
  for (const Path& path : posix::list_directory(source_path("tests/jit/cases")))
    names.push_back(path.stem());
  std::ranges::sort(names);
  return names;
}

class SnippetCase : public Workspace, public ::testing::WithParamInterface<std::string> {
 protected:
  void check(const std::string& source, wire::Strategy strategy) {
    const wire::Table input = records();
    const wire::Operator op{source, "case.c"};
    const jit::Compilation compilation =
        *kernels_.compile({op, wire::packed_layout(input.schema, {"dt"}), strategy});
    const wire::StepInfo info{700,
                              3.5,
                              "lj",
                              wire::Box::bounded({0, -40, 0}, {20, 0, 1}, {}, "pp ss pp"),
                              {{"dt", 0.005}}};
    jit::Progress progress;
    Step output;
    if (compilation.ok()) {
      const wire::Block block{{.step = 7, .info = info, .sections = {{.schema = input.schema}}},
                              {input}};
      const stager::CookedStep step =
          cook_step({block}, {.op = op},
                    std::make_shared<features::PreparedFeatures>(features::FeatureSet{7}),
                    {.taps = {.strategy = strategy}}, kernels_);
      progress = {.kept = step.metadata.summary.records_out,
                  .faults = step.metadata.summary.faults};
      if (!step.data.tables.empty()) output.table = step.data.tables[0];
    }
    EXPECT_THAT(compilation.diagnostics, Not(HasSubstr("prelude")));
    ASSERT_EQ(compilation.ok(), source.find("//= refused") == std::string::npos)
        << compilation.diagnostics;
    ASSERT_THAT(source, HasSubstr("\n//= "));
    if (source.find("//= faults") == std::string::npos) EXPECT_EQ(progress.faults.count, 0);

    std::istringstream lines(source);
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("//= ")) continue;
      std::string actual = "//= keeps " + std::to_string(progress.kept);
      std::string mark, word, name;
      std::istringstream(line) >> mark >> word >> name;
      if (word == "faults") {
        actual = fmt::format("//= faults {} {} {}", progress.faults.count, progress.faults.line,
                             describe(progress.faults.kind));
      } else if (word == "first") {
        std::vector<double> values = output.column(name);
        values.resize(std::ranges::count(line, ' ') - 2);
        actual = fmt::format("//= first {} {}", name, fmt::join(values, " "));
      } else if (word == "refused") {
        const size_t start = compilation.diagnostics.find("case.c:" + name + ":");
        ASSERT_NE(start, std::string::npos) << compilation.diagnostics;
        EXPECT_THAT(compilation.diagnostics.substr(
                        start, compilation.diagnostics.find('\n', start) - start),
                    HasSubstr(line.substr(line.find(name) + name.size() + 1)));
        continue;
      }
      EXPECT_EQ(actual, line);
    }
  }

 private:
  stager::KernelCache kernels_;
};

TEST_P(SnippetCase, DoesWhatItSays) {
  const std::string source = posix::read_file(source_path("tests/jit/cases/" + GetParam() + ".c"));
  check(source, wire::Strategy::fused);
  check(source, wire::Strategy::two_pass);
}

INSTANTIATE_TEST_SUITE_P(Cases, SnippetCase, ::testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace jitstager::tests
