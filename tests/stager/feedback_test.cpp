// Features in live runs: lateness, swaps, restarts and the specializer. tests/readers has their
// values.
#include <csignal>
#include <random>

#include "formats/files/stored_step.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/features/whole_step.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

const std::string everything = R"(
PARAM double q = 0.9, shift = 0;
PARAM int rounds = 0;
bool hottest(record r) { return r.e > 0.999; }
STEER void steer(void) { q = 1 - 50 / global_count(); shift += global_mean(e); rounds++; }
FIELD double seen(record r) { return shift + rounds + global_stddev(e); }
FILTER bool f(record r) {
  return !kept_before(r.id) && (r.e > global_quantile(e, q) || near(r, hottest, 0.002));
}
HISTOGRAM(rest, e, global_min(e), global_max(e), 8);
)";

/// 6,000 atoms whose values, and ranks, change in every step.
class Gas : public Simulation {
 public:
  Gas(int ranks, unsigned first_step = 0) : Simulation(ranks), ranks_(ranks), step_(first_step) {}

  void advance(size_t count = 6000) {
    struct Atom {
      int64_t id;
      double x, e;
    };
    std::mt19937 random(step_);
    std::uniform_real_distribution<double> uniform;
    std::vector<Atom> atoms(count + 1);
    int64_t id = 0;
    for (Atom& atom : atoms)
      atom = {++id, uniform(random), uniform(random) - (step_ == 3 ? 0.5 : 0)};
    std::shuffle(atoms.begin(), atoms.end(), random);
    for (int rank = 0; rank < ranks_; ++rank) {
      const size_t first = count * rank / ranks_;
      smarttap_begin(tap(rank), step_, 0);
      smarttap_field(tap(rank), "id", SMARTTAP_I64, &atoms[first].id, sizeof(Atom));
      smarttap_field(tap(rank), "x", SMARTTAP_F64, &atoms[first].x, sizeof(Atom));
      smarttap_field(tap(rank), "e", SMARTTAP_F64, &atoms[first].e, sizeof(Atom));
      // In tiles, so that the side columns must continue and grow.
      const size_t size = count * (rank + 1) / ranks_ - first;
      smarttap_chunk(tap(rank), size / 3);
      smarttap_field(tap(rank), "id", SMARTTAP_I64, &atoms[first + size / 3].id, sizeof(Atom));
      smarttap_field(tap(rank), "x", SMARTTAP_F64, &atoms[first + size / 3].x, sizeof(Atom));
      smarttap_field(tap(rank), "e", SMARTTAP_F64, &atoms[first + size / 3].e, sizeof(Atom));
      EXPECT_EQ(smarttap_end(tap(rank), size - size / 3), SMARTTAP_OK) << smarttap_error(tap(rank));
    }
    ++step_;
  }

  void run(int steps) {
    for (int step = 0; step < steps; ++step) advance();
    flush();
  }

 private:
  int ranks_;
  unsigned step_;
};

class Feedback : public Workspace {
 protected:
  /// What must not depend on timing: records, features, parameters and histograms.
  std::string results() const {
    std::string text = output_of({"export", "out", "--to", "csv"});
    for (const files::StepSummary& step : stored()) {
      text +=
          to_text({step.features, step.features_used, step.features_step, step.parameters}) + "\n";
      for (const auto& dataset :
           files::read_step_header({wire::RunDirectory(path("out")).step_file("atoms", step.step)},
                                   "atoms", step.step)
               .auxiliary) {
        if (dataset.path != "briefing") text += dataset.path + dataset.bytes;
      }
    }
    return text;
  }

  /// Eight steps, none of them late.
  std::string punctual_results() {
    const auto stagers = start_stagers(
        {"--placement", "tap", "-f", write("all.c", everything), "--when-late", "wait"});
    Gas(2).run(8);
    EXPECT_EQ(stagers->finish().status, 0);
    EXPECT_THAT(placements(),
                ElementsAre("stager", "tap", "tap", "tap", "tap", "tap", "tap", "tap"));
    punctual_bytes_ = stored().at(2).bytes_moved;
    EXPECT_GT(stored().at(7).records_out, 30);
    std::string text = results();
    std::filesystem::remove_all(path("out"));
    return text;
  }

  Words placements() const {
    Words all;
    for (const files::StepSummary& step : stored()) all.push_back(step.placement);
    return all;
  }

  std::vector<int64_t> feature_steps() const {
    std::vector<int64_t> steps;
    for (const files::StepSummary& step : stored())
      steps.push_back(step.features_step ? static_cast<int64_t>(*step.features_step) : -1);
    return steps;
  }

  Json plan() const {
    return Json::parse(output_of({"status", "out", "--json"}))["streams"][0]["plan"];
  }

  uint64_t punctual_bytes_ = 0;
};

TEST_F(Feedback, LateFeaturesChangeNothingButTheBytesMoved) {
  const std::string expected = punctual_results();
  const auto stagers =
      start_stagers({"--placement", "tap", "-f", "all.c", "--transport", "fabric"});
  {
    Gas gas(3);
    gas.run(1);
    // Frozen stagers cannot brief steps 2 to 4, and step 1 may or may not have its kernel.
    ::kill(stagers->child().pid(), SIGSTOP);
    for (int step = 1; step <= 4; ++step) gas.advance();
    ::kill(stagers->child().pid(), SIGCONT);
    for (int step = 5; step < 8; ++step) gas.flush(), gas.advance();
  }
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(results(), expected);
  EXPECT_EQ(stored().at(2).placement, "stager");
  EXPECT_GT(stored().at(2).bytes_moved, 10 * punctual_bytes_);
}

TEST_F(Feedback, TapsAnswerQuestionsOverTheFabricForSeveralStagers) {
  const std::string expected = punctual_results();
  const auto stagers = start_stagers(
      {"--placement", "tap", "-f", "all.c", "--transport", "fabric", "--when-late", "wait"}, 3);
  Gas(5).run(8);
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(results(), expected);
  EXPECT_EQ(stored().at(3).placement, "tap");
}

TEST_F(Feedback, FeaturesIdsSitesAndSteeringSurviveAKillAndARestart) {
  const std::string expected = punctual_results();
  auto stagers = start_stagers({"--placement", "tap", "-f", "all.c", "--when-late", "wait"});
  {
    Gas gas(2);
    gas.run(3);
    // The taps cook step 3, whose quantile jumps, and spill it with its subjects. Step 4 is raw.
    ::kill(stagers->child().pid(), SIGKILL);
    gas.run(2);
  }
  wire::RunDirectory(path("out")).remove_contact();
  stagers = start_stagers({"--placement", "tap", "--append", "--when-late", "wait"});
  Gas(1, 5).run(3);
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_EQ(results(), expected);
  EXPECT_THAT(placements(),
              ElementsAre("stager", "tap", "tap", "tap", "stager", "tap", "tap", "tap"));
}

TEST_F(Feedback, AStepUsesItsOwnFeaturesOnlyWhenThePreviousAreMissingOrStale) {
  const std::string scaled =
      "PARAM double scale = 1, margin = 0;\ndouble v(record r) { return scale * r.e; }\n";
  const std::string filter = "FILTER bool f(record r) { return v(r) > global_mean(v) + margin; }\n";
  const auto stagers = start_stagers({"-f", write("a.c", scaled + filter), "--when-late", "wait"});
  Gas gas(2);
  gas.run(2);
  output_of({"set", "out", "margin=0.1"});
  gas.run(1);
  output_of({"set", "out", "scale=2"});
  gas.run(2);
  gas.advance(0);
  gas.run(1);
  output_of({"swap", "out", "-f",
             write("b.c", "// Another filter.\n" + scaled +
                              "FILTER bool g(record r) { return r.x > global_mean(v); }"),
             "--set", "scale=2"});
  gas.run(1);
  output_of({"swap", "out", "-e", "e > global_max(e) / 2"});
  gas.run(1);
  EXPECT_THAT(run({"swap", "out", "-e", "x > 0", "--ranks", "1"}).err,
              HasSubstr("do not go with --ranks"));
  gas.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_THAT(feature_steps(), ElementsAre(0, 0, 1, 3, 3, 4, 6, 6, 8));
}

TEST_F(Feedback, SetOverridesOnlyTheSteeredParameterThatItNames) {
  const auto stagers = start_stagers(
      {"-f",
       write("s.c", "PARAM int a = 0, b = 0;\nSTEER void s(void) { a++; b += 1 / (b != 3); }\n"),
       "--when-late", "wait"});
  Gas gas(1);
  gas.run(2);
  for (int times = 0; times < 2; ++times) {
    output_of({"set", "out", "a=10"});
    gas.run(1);
  }
  gas.run(1);
  gas.close();
  EXPECT_THAT(stagers->finish().err,
              HasSubstr("STEER faulted, and changed nothing; " + path("s.c") + " line 2"));
  Words values;
  for (const auto& step : stored())
    values.push_back(step.parameters.at("a") + " " + step.parameters.at("b"));
  EXPECT_THAT(values, ElementsAre("0 0", "1 1", "10 2", "10 3", "10 3"));
}

TEST_F(Feedback, ALevelInPercentIsRefusedOrElseLosesNoRecord) {
  const auto stagers = start_stagers({"-e", "e > global_quantile(e, q)", "--set", "q=99"});
  Gas gas(2);
  gas.run(1);
  EXPECT_THAT(run({"set", "out", "q=50"}).err, HasSubstr("99% is 0.99"));
  gas.close();
  EXPECT_THAT(stagers->finish().err, HasSubstr("99% is 0.99"));
  EXPECT_EQ(stored().at(0).records_out, 6000);
}

TEST_F(Feedback, AppendWithAnotherValueKeepsWhatElseWasSteered) {
  write("s.c", "PARAM int a = 0, by = 1;\nSTEER void s(void) { a += by; }\n");
  for (const char* value : {"by=1", "by=10"}) {
    const auto stagers = start_stagers({"-f", "s.c", "--set", value, "--append"});
    Gas(1).run(2);
    stagers->finish();
  }
  EXPECT_EQ(stored().at(3).parameters.at("a"), "12");
}

TEST_F(Feedback, EveryBuiltinCompilesBeforeTheColumnsAreKnown) {
  for (const std::string name : {"box", "plane", "sample", "slab", "tails"}) {
    EXPECT_THAT(output_of({"check", "-f", "builtin:" + name}), HasSubstr("compiles")) << name;
  }
  output_of({"check", "-f", "builtin:tails", "--set", "column=c_s[2]"});
  EXPECT_THAT(run({"check", "-f", "builtin:tails", "--set", "column=x) || (1"}).err,
              HasSubstr("must name a column"));
}

TEST_F(Feedback, SwapMovesTheOperatorWithoutANewVersion) {
  const auto stagers =
      start_stagers({"-e", "e > 0.5", "--placement", "tap", "--when-late", "wait"});
  Gas gas(2);
  gas.run(1);
  for (const char* placement : {"stager", "tap"}) {
    output_of({"swap", "out", "--placement", placement});
    // A placement belongs to no particular step, so the taps may be a few steps on when it arrives.
    wait_until([&] { return gas.run(1), stored().back().placement == placement; });
  }
  EXPECT_THAT(output_of({"status", "out", "--explain"}),
              HasSubstr("placement: tap, as --placement says so"));
  EXPECT_EQ(stored().back().version, 1);
}

const std::string costly =
    "PARAM double k = 2;\nFIELD double f(record r) {\n  double s = r.x;\n  for (int i = 0; i < "
    "200; i++) s = sin(s * k + r.e);\n  return s;\n}\n";

TEST_F(Feedback, ACostlySnippetThatKeepsEverythingGoesToTheStagers) {
  const auto stagers =
      start_stagers({"-f", write("c.c", costly), "--when-late", "wait", "--max-overhead", "1%"});
  Gas gas(1);
  wait_until([&] { return gas.run(1), stored().back().placement == "stager"; });
  EXPECT_EQ(stored().front().placement, "tap");
}

TEST_F(Feedback, ASteadyParameterIsCompiledInAndLsPrintsThatKernel) {
  const auto stagers = start_stagers({"-f", write("c.c", costly), "--when-late", "wait",
                                      "--placement", "tap", "--strategy", "fused"});
  Gas gas(1);
  wait_until([&] { return gas.run(1), stored().back().kernels != stored().front().kernels; });
  EXPECT_EQ(plan()["specializations"], 1);
  EXPECT_THAT(output_of({"ls", "out", "--kernel", std::to_string(stored().back().step)}),
              HasSubstr("FOLDED(0x4000000000000000)"));
  EXPECT_THAT(output_of({"ls", "out", "--kernel", "0"}), Not(HasSubstr("FOLDED(0x")));
  output_of({"set", "out", "k=3"});
  gas.run(1);
  EXPECT_EQ(stored().back().kernels, stored().front().kernels);
}

TEST_F(Feedback, EveryVariantGivesTheSameBits) {
  std::mt19937 random(5);
  const wire::Table input = wire::Table::allocate({{"id", wire::Type::i64}, {"x"}}, 5000);
  for (int64_t i = 0; i < 5000; ++i) {
    const double x = i / 300 % 3 == 0 ? 5 : static_cast<double>(random() % 1000) / 100;
    std::memcpy(input.columns[0] + 8 * i, &i, 8);
    std::memcpy(input.columns[1] + 8 * i, &x, 8);
  }
  const wire::Version version{
      .op = {"PARAM double cut = 4, power = 2;\nPARAM int n = 97;\nPARAM bool off = false;\n"
             "FIELD double f(record r) { return pow(r.x, power) / (n / (r.id % n)); }\n"
             "FILTER bool g(record r) { return off ? r.id % 2 : r.x > cut && r.x < 2 * "
             "global_mean(x); }\n"
             "HISTOGRAM(h, x, 0, cut, 7);",
             "v.c"}};
  stager::KernelCache kernels;
  const wire::Layout layout = wire::packed_layout(input.schema);
  const wire::Block block{{.sections = {{.schema = input.schema}}}, {input}};
  const stager::CookedStep step =
      cook_step({block}, version,
                std::make_shared<features::PreparedFeatures>(features::FeatureSet{}), {}, kernels);
  const auto general = kernels.kernel({version.op, layout});
  const jit::Setup setup(*general, version, 0, 0, {}, step.used, false);
  wire::Table expected_sides;
  jit::Progress expected;
  general->cook(setup.context(0, {}), input, expected, INFINITY, &expected_sides);
  EXPECT_GT(expected.faults.count, 0);
  using enum wire::Strategy;
  for (const wire::Strategy strategy : {fused, two_pass, sparse, dense, clustered}) {
    const auto kernel = kernels.kernel(jit::plan_for(
        version.op, layout, {strategy, name_arguments(general->compilation(), setup.arguments)}));
    const jit::Arguments unused(setup.arguments.size());
    wire::Table sides;
    jit::Progress progress;
    expect_same_values(kernel->cook({0, {}, unused}, input, progress, INFINITY, &sides),
                       step.data.tables.at(0));
    expect_same_values(sides, expected_sides);
    EXPECT_EQ(progress.faults, expected.faults);
  }
}

}  // namespace
}  // namespace jitstager::tests
