#include "tests/support/workspace.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "formats/files/journal.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::tests {

Path source_path(const Path& relative) {
  return std::filesystem::canonical(posix::installed_path("source")) / relative;
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void wait_until(const std::function<bool()>& condition) {
  for (const double deadline = posix::steady_time() + 60; !condition(); ::usleep(2000)) {
    if (posix::steady_time() > deadline) throw Error("what the test waits for never happened");
  }
}

Process::Process(const Words& arguments, const Path& directory, const Path& input) {
  static int count = 0;
  log_ = directory / ("log" + std::to_string(++count));
  const posix::File in(input, O_RDONLY);
  const posix::File out(Path(log_.string() + ".out"), O_WRONLY | O_CREAT);
  const posix::File err(Path(log_.string() + ".err"), O_WRONLY | O_CREAT);
  child_ = std::make_unique<posix::Child>(posix::Command{
      .arguments = arguments,
      .descriptors = {{0, in.descriptor()}, {1, out.descriptor()}, {2, err.descriptor()}},
      .directory = directory,
      .signal_when_orphaned = SIGTERM});
}

std::string Process::errors_so_far() const { return posix::read_file(log_.string() + ".err"); }
std::string Process::output_so_far() const { return posix::read_file(log_.string() + ".out"); }

Outcome Process::finish() {
  const std::optional<int> status = child_->wait_for(240);
  if (!status) throw Error("the command did not end; it said: " + errors_so_far());
  return {*status, output_so_far(), errors_so_far()};
}

std::vector<double> Step::column(const std::string& name) const {
  std::vector<double> values(table.rows);
  for (uint64_t row = 0; row < table.rows; ++row)
    values[row] = table.number(find_column(table.schema, name).value(), row);
  return values;
}

std::vector<Step> read_steps(const Words& names, const files::ReadOptions& options) {
  std::vector<Step> steps;
  const auto source = files::open_steps(names, options);
  while (const auto step = source->next()) {
    if (const auto data = step->load()) steps.push_back({step->info, data->records()});
  }
  return steps;
}

void expect_same_values(const wire::Table& actual, const wire::Table& expected) {
  ASSERT_EQ(describe(actual.schema), describe(expected.schema));
  ASSERT_EQ(actual.rows, expected.rows);
  for (size_t c = 0; c < actual.schema.size(); ++c) {
    EXPECT_TRUE(actual.bytes(c) == expected.bytes(c))
        << "column " << actual.schema[c].name << " differs";
  }
}

Workspace::Workspace() {
  std::string name = std::filesystem::temp_directory_path() / "jitstager-test-XXXXXX";
  root_ = std::filesystem::canonical(::mkdtemp(name.data()));
  ::setenv("JITSTAGER_CACHE", path("cache").c_str(), 1);
  ::setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
  ::setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
  // Open MPI's flags for these would be refused by MPICH's launcher.
  ::setenv("OMPI_MCA_rmaps_base_oversubscribe", "1", 1);
  ::setenv("OMPI_MCA_hwloc_base_binding_policy", "none", 1);
  ::setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe", 1);
  ::setenv("PRTE_MCA_hwloc_default_binding_policy", "none", 1);
  ::setenv("OMPI_MCA_orte_tmpdir_base", root_.c_str(), 1);
  ::setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
  ::setenv("OMPI_MCA_pml", "ob1", 1);
  ::setenv("OMPI_MCA_btl", "self,vader", 1);
  ::setenv("OMPI_MCA_btl_vader_backing_directory", root_.c_str(), 1);
  ::unsetenv("JITSTAGER_OUT");
}

Workspace::~Workspace() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Workspace::write(const Path& name, const std::string& text) const {
  posix::publish_file(path(name), {text}, posix::Durability::visible);
  return path(name);
}

std::unique_ptr<Process> Workspace::start_program(const Words& arguments, const Path& input) const {
  return std::make_unique<Process>(arguments, root_, input);
}

std::unique_ptr<Process> Workspace::start(const Words& arguments, const Path& input) const {
  return start_program(Words{posix::installed_path("bin/jitstager")} + arguments, input);
}

std::string Workspace::output_of(const Words& arguments) const {
  const Outcome outcome = run(arguments);
  if (outcome.status != 0) throw Error(arguments[0] + " failed: " + outcome.err + outcome.out);
  return outcome.out;
}

std::unique_ptr<Process> Workspace::start_stagers(const Words& options, int stagers) const {
  const Words stage = Words{posix::installed_path("bin/jitstager"), "stage", "-o", "out"} + options;
  const Words mpirun = {"mpirun", "-np", std::to_string(stagers)};
  auto process = start_program(stagers == 1 ? stage : mpirun + stage);
  wait_until([&] {
    if (process->child().wait_for(0)) throw Error("the stagers ended: " + process->errors_so_far());
    return wire::RunDirectory(path("out")).read_contact().has_value();
  });
  ::setenv("JITSTAGER_OUT", path("out").c_str(), 1);
  return process;
}

std::vector<files::StepSummary> Workspace::stored(const std::string& out) const {
  std::vector<files::StepSummary> summaries;
  for (const auto& [stream, steps] : files::read_journal(path(out) + "/journal").steps) {
    for (const auto& [index, summary] : steps) summaries.push_back(summary);
  }
  return summaries;
}

Simulation::Simulation(int ranks, const char* stream) : taps_(ranks), timesteps_(ranks) {
  for (int rank = 0; rank < ranks; ++rank)
    EXPECT_EQ(smarttap_open(&taps_[rank], stream, rank, ranks), SMARTTAP_OK);
}

void Simulation::step_on(int rank) {
  struct Atom {
    int64_t id;
    double x;
  };
  std::array<Atom, 10> atoms{};
  for (int i = 0; i < 10; ++i) atoms[i] = {10 * rank + i + 1, (10 * rank + i + 1) / 2.0};
  smarttap* tap = taps_.at(rank);
  smarttap_begin(tap, 100 * timesteps_[rank]++, 0);
  smarttap_field(tap, "id", SMARTTAP_I64, &atoms[0].id, sizeof(Atom));
  smarttap_field(tap, "x", SMARTTAP_F64, &atoms[0].x, sizeof(Atom));
  EXPECT_EQ(smarttap_end(tap, atoms.size()), SMARTTAP_OK) << smarttap_error(tap);
}

void Simulation::step() {
  for (size_t rank = 0; rank < taps_.size(); ++rank) step_on(static_cast<int>(rank));
}

void Simulation::flush() {
  for (smarttap* tap : taps_) EXPECT_EQ(smarttap_flush(tap), SMARTTAP_OK) << smarttap_error(tap);
}

void Simulation::close() {
  for (smarttap* tap : std::exchange(taps_, {}))
    EXPECT_EQ(smarttap_close(tap), SMARTTAP_OK) << smarttap_error(nullptr);
}

}  // namespace jitstager::tests
