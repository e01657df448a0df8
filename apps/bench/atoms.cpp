#include "apps/bench/atoms.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {

wire::Operator Atoms::box_filter() {
  return {.source =
              "PARAM double lo = 0, hi = 1;\n"
              "FILTER bool inside(record r) {\n"
              "  return r.x >= lo && r.x < hi && r.y >= lo && r.y < hi && r.z >= lo && r.z < hi;\n"
              "}\n",
          .file = "box.c"};
}

Atoms::Atoms(size_t count) : id(count), type(count, 1), x(3 * count), v(3 * count), pe(count) {
  std::iota(id.begin(), id.end(), 1);
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (double& value : v) value = uniform(random);
  for (double& value : pe) value = uniform(random) - 3;
}

void Atoms::place(double fraction, bool clustered) {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> uniform(0, 1);
  // Scattered atoms fill a larger cube evenly, with the unit cube at its centre.
  const double side = 1 / std::cbrt(fraction);
  const auto run = static_cast<size_t>(4000 / std::min(0.5, fraction));
  for (size_t i = 0; i < id.size(); ++i) {
    for (size_t axis = 0; axis < 3; ++axis) {
      x[3 * i + axis] = clustered ? uniform(random) : 0.5 + (uniform(random) - 0.5) * side;
    }
    if (clustered && static_cast<double>(i % run) >= fraction * static_cast<double>(run))
      x[3 * i + i / run % 3] += 1;
  }
}

void Atoms::copy_to(char* into) const {
  const auto copy = [&into](const auto& array) {
    const size_t size = array.size() * sizeof array[0];
    into = static_cast<char*>(std::memcpy(into, array.data(), size)) + size;
  };
  copy(id), copy(type), copy(x), copy(v), copy(pe);
}

wire::Layout Atoms::layout() const {
  using enum wire::Type;
  return {{{"id", i64}, {"type", i32}, {"x"}, {"y"}, {"z"}, {"vx"}, {"vy"}, {"vz"}, {"c_pe"}},
          {{0, 0, 8},
           {1, 0, 4},
           {2, 0, 24},
           {2, 8, 24},
           {2, 16, 24},
           {3, 0, 24},
           {3, 8, 24},
           {3, 16, 24},
           {4, 0, 8}}};
}

std::vector<const char*> Atoms::bases() const {
  const auto base = [](const auto& array) { return reinterpret_cast<const char*>(array.data()); };
  return {base(id), base(type), base(x), base(v), base(pe)};
}

TappedRun::TappedRun(const wire::Operator& op, const wire::TapSettings& settings,
                     stager::KernelShelf& kernels)
    : run_({.out = scratch_.path(), .operators = {{"", op}}, .taps = settings}, 1, kernels) {
  if (run_.wait_until_ready() != 0) throw Error("the benchmark's stager did not start");
  const int code = smarttap_open(&tap_, "atoms", 0, 1);
  check(code);
}

TappedRun::~TappedRun() {
  smarttap_close(tap_);
  run_.stop_stagers();
}

double TappedRun::step(const Atoms& atoms) {
  const wire::Layout layout = atoms.layout();
  const std::vector<const char*> bases = atoms.bases();
  const double start = posix::steady_time();
  check(smarttap_begin(tap_, timestep_++, NAN));
  for (size_t c = 0; c < layout.columns.size(); ++c) {
    const auto [array, offset, stride] = layout.access[c];
    check(smarttap_field(tap_, layout.columns[c].name.c_str(),
                         static_cast<smarttap_type>(layout.columns[c].type), bases[array] + offset,
                         stride));
  }
  check(smarttap_end(tap_, atoms.id.size()));
  return posix::steady_time() - start;
}

std::vector<files::StepSummary> TappedRun::stored_steps() const {
  std::vector<files::StepSummary> steps;
  files::JournalContents journal = files::read_journal(wire::RunDirectory(directory()).journal());
  for (auto& [index, step] : journal.steps["atoms"]) steps.push_back(std::move(step));
  return steps;
}

void TappedRun::check(int code) const {
  if (code != SMARTTAP_OK) throw Error(smarttap_error(tap_));
}

}  // namespace jitstager::apps
