// A directory of a test's own, in which it runs the real commands.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <smarttap.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "formats/files/step_header.hpp"
#include "formats/files/step_source.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::tests {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

Path source_path(const Path& relative);
Words operator+(Words first, const Words& second);

/// Polls until the condition holds; throws after a minute.
void wait_until(const std::function<bool()>& condition);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

class Process {
 public:
  Process(const Words& arguments, const Path& directory, const Path& input);
  Outcome finish();
  std::string errors_so_far() const;
  std::string output_so_far() const;
  posix::Child& child() { return *child_; }

 private:
  Path log_;
  std::unique_ptr<posix::Child> child_;
};

struct Step {
  wire::StepInfo info;
  wire::Table table;

  std::vector<double> column(const std::string& name) const;
};

std::vector<Step> read_steps(const Words& names, const files::ReadOptions& options = {});
void expect_same_values(const wire::Table& actual, const wire::Table& expected);

class Workspace : public ::testing::Test {
 protected:
  Workspace();
  ~Workspace() override;

  std::string path(const Path& name) const { return root_ / name; }
  std::string write(const Path& name, const std::string& text) const;

  std::unique_ptr<Process> start_program(const Words& arguments,
                                         const Path& input = "/dev/null") const;
  std::unique_ptr<Process> start(const Words& arguments, const Path& input = "/dev/null") const;
  Outcome run(const Words& arguments, const Path& input = "/dev/null") const {
    return start(arguments, input)->finish();
  }
  /// The standard output of a command that must succeed.
  std::string output_of(const Words& arguments) const;

  /// `jitstager stage -o out`, on `stagers` ranks, once it is ready. Taps opened afterwards join
  /// it.
  std::unique_ptr<Process> start_stagers(const Words& options, int stagers = 1) const;

  std::vector<files::StepSummary> stored(const std::string& out = "out") const;
  std::vector<Step> steps_of(const std::string& out = "out") const {
    return read_steps({path(out)});
  }

 private:
  Path root_;
};

/// A simulation driven by the test. In every step rank r has the ids 10r+1 to 10r+10, and x = id
/// / 2.
class Simulation {
 public:
  Simulation(int ranks, const char* stream = "atoms");
  ~Simulation() { close(); }

  void step_on(int rank);
  void step();
  void flush();
  void close();
  smarttap* tap(int rank) const { return taps_.at(rank); }

 private:
  std::vector<smarttap*> taps_;
  std::vector<int64_t> timesteps_;
};

}  // namespace jitstager::tests
