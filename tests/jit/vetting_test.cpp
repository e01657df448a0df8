#include <fmt/format.h>
#include <sys/stat.h>

#include <atomic>

#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"
#include "jit/cache.hpp"
#include "jit/parameters.hpp"
#include "jit/vetter.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using Vetting = Workspace;

jit::KernelPlan plan_for(const std::string& source) {
  return {{source, "a.c"}, wire::packed_layout({{"x"}})};
}

TEST_F(Vetting, WhatCrashesOrExhaustsClangIsRefusedAndTheVetterLivesOn) {
  std::string macros = "#define A0 r.x+\n";
  for (int level = 1; level <= 12; ++level)
    macros +=
        fmt::format("#define A{0} A{1} A{1} A{1} A{1} A{1} A{1} A{1} A{1}\n", level, level - 1);
  jit::Vetter vetter;
  for (const std::string& source :
       {"FILTER bool f(record r) { return " + std::string(200000, '!') + "r.x; }",
        macros + "FILTER bool f(record r) { return A12 1; }"}) {
    const jit::Compilation result = vetter.compile(plan_for(source));
    EXPECT_FALSE(result.is_final());
    EXPECT_THAT(result.diagnostics, HasSubstr("a.c: error: the compiler "));
  }
  EXPECT_THAT(vetter.compile(plan_for(std::string(300000, ' '))).diagnostics,
              HasSubstr("at most 256 KiB"));
  EXPECT_TRUE(vetter.compile(plan_for("FILTER bool f(record r) { return r.x > 0; }")).ok());
}

TEST_F(Vetting, ACompilationOfAnotherPlanIsNeverLinked) {
  const jit::KernelPlan plan = plan_for("FILTER bool f(record r) { return r.x < 5; }");
  const jit::Compilation compilation = jit::Vetter().compile(plan);
  EXPECT_NO_THROW(jit::Kernel(compilation, plan));
  EXPECT_THROW(jit::Kernel(compilation, plan_for("FILTER bool f(record r) { return r.x > 15; }")),
               Error);
}

TEST_F(Vetting, AnOperatorInForceThatRunsOutOfTimeIsAFailureAndNoMismatch) {
  // The preprocessor expands all this to nothing, in little memory and a great deal of time.
  std::string source = "#define A0\n";
  for (int level = 1; level <= 40; ++level)
    source += fmt::format("#define A{0} A{1} A{1}\n", level, level - 1);
  stager::KernelCache kernels(1);
  EXPECT_THAT([&] { kernels.compile(plan_for(source + "A40")); },
              ::testing::ThrowsMessage<jit::CompilerFailure>(HasSubstr("1 seconds of CPU time")));
}

TEST_F(Vetting, GuessedColumnsPassWhatRealOnesWouldAndCatchTheRest) {
  jit::Vetter vetter;
  const auto passes = [&](const std::string& source, bool is_expression) {
    return vetter.compile({.op = {source, "a", is_expression}, .guess_columns = true}).ok();
  };
  EXPECT_TRUE(passes(
      "flag % 2 && c_s[6] > step.attr.t && is(name, \"a\") && (int)x > M_PI && sample_record(r, 1)",
      true));
  EXPECT_TRUE(
      passes("struct v { double a[2]; }; FILTER bool f(record r) { struct v s = {0}; return s.a[1] "
             "+ r.q > step.lo[0]; }",
             false));
  EXPECT_FALSE(passes("1 < x < 2", true));
  EXPECT_FALSE(passes("system(\"true\")", true));
}

class Cache : public Workspace {
 protected:
  std::string get(const std::string& key) {
    return jit::ObjectCache(path("cache"))
        .get(key,
             [&] {
               ++compilations;
               return jit::Compilation{.object = "code for " + key};
             })
        .object;
  }
  std::vector<Path> entries() const {
    std::vector<Path> files = posix::list_directory(path("cache"));
    std::erase_if(files, [](const Path& file) { return file.extension() != ".kernel"; });
    return files;
  }

  std::atomic<int> compilations = 0;
};

TEST_F(Cache, ManyAskersCompileOnce) {
  posix::in_parallel(8, [this](size_t) { EXPECT_EQ(get("a"), "code for a"); });
  EXPECT_EQ(compilations, 1);
}

TEST_F(Cache, ADamagedEntryIsMadeAgain) {
  get("a");
  write(entries().at(0), posix::read_file(entries()[0]) + "x");
  EXPECT_EQ(get("a"), "code for a");
  EXPECT_EQ(compilations, 2);
}

TEST_F(Cache, ACrashOrATimeOutIsNotKept) {
  using enum jit::Compilation::Outcome;
  for (const jit::Compilation::Outcome outcome : {crashed, timed_out})
    jit::ObjectCache(path("cache")).get("a", [outcome] { return jit::Compilation{outcome}; });
  EXPECT_EQ(get("a"), "code for a");
}

TEST_F(Cache, ADirectoryThatOthersCanWriteIsNotBelieved) {
  get("a");
  EXPECT_EQ(std::filesystem::status(path("cache")).permissions(),
            std::filesystem::perms::owner_all);
  ::chmod(path("cache").c_str(), 0777);
  get("a");
  EXPECT_EQ(compilations, 2);
}

TEST_F(Cache, StaysWithinItsBound) {
  for (size_t i = 0; i < jit::ObjectCache::max_entries + 20; ++i) get(std::to_string(i));
  EXPECT_EQ(entries().size(), jit::ObjectCache::max_entries);
}

TEST(Parameters, ValuesMustFitTheirTypes) {
  const std::vector<jit::Parameter> declared = {
      {"n", wire::Type::i16, false, 7}, {"on", wire::Type::u8, true}, {"cut"}};
  EXPECT_EQ(
      describe(declared, jit::bind(declared, {{"n", "-1e3"}, {"on", "true"}, {"cut", "+.5"}})),
      (std::map<std::string, std::string>{{"n", "-1000"}, {"on", "1"}, {"cut", "0.5"}}));
  for (const auto& [name, value] : std::multimap<std::string, std::string>{
           {"n", "40000"}, {"n", "1.5"}, {"on", "2"}, {"cut", "1,5"}, {"cut", ""}, {"cutt", "1"}}) {
    EXPECT_THROW(jit::bind(declared, {{name, value}}), UsageError) << name << value;
  }
}

}  // namespace
}  // namespace jitstager::tests
