// `bench specialize`: the kernel that a live run's specializer chooses, beside the general one and
// C that is written by hand in the best order.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/bench/peers/compiled.hpp"
#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr const char* by_hand_types =
#include <by_hand.h.inc>
    ;
constexpr const char* in_best_order =
#include <in_best_order.c.inc>
    ;
constexpr const char* crack_recipe =
#include <crack.c.inc>
    ;
constexpr const char* health_recipe =
#include <health.c.inc>
    ;
constexpr const char* trapped_recipe =
#include <trapped.c.inc>
    ;

struct SpecializedCase {
  std::string name;
  wire::Operator op;
  /// The same by hand: the test to make first, the others, and the FIELD.
  std::string first;
  std::string rest = "1";
  std::string field = "";
};

std::vector<SpecializedCase> specialized_cases() {
  const std::string speed = "sqrt(vx * vx + vy * vy + vz * vz)";
  const std::string lorentz =
      "sqrt(1 + (vx / MC) * (vx / MC) + (vy / MC) * (vy / MC) + (vz / MC) * (vz / MC))";
  const std::string momenta =
      "#define momentum_x vx\n#define momentum_y vy\n#define momentum_z vz\n";
  const auto written = [](const std::string& text) { return wire::Operator{text, "-e", true}; };
  const std::string maths = "exp(sin(y*vy)) + pow(vz,1.7) > 1.2";
  const std::string spot =
      "exp(-((y - 0.5) * (y - 0.5) + (z - 0.5) * (z - 0.5)) / 0.08) * cos(40 * x) * vx > 0.05";
  const std::string cone = "acos(vz / " + speed + ") < 0.5";
  return {{"maths, then a slab", written(maths + " && x < 0.02"), "x < 0.02", maths},
          {"a laser's spot, then energy", written(spot + " && c_pe > -2.1"), "pe > -2.1", spot},
          {"a cone, then height", written(cone + " && z > 0.9"), "z > 0.9", cone},
          {"cookbook crack.c",
           {crack_recipe, "crack.c", false, {{"cut", "-2.1"}, {"margin", "0.05"}}},
           "pe > -2.1",
           "x > 0.05 && x < 0.95 && y > 0.05 && y < 0.95 && z > 0.05 && z < 0.95"},
          {"cookbook health.c",
           {health_recipe, "health.c", false, {{"speed_limit", "1.5"}}},
           "!isfinite(x + y + z + vx + vy + vz) | (" + speed + " > 1.5)",
           "1",
           "isfinite(x + y + z + vx + vy + vz) ? 2 : 1"},
          {"cookbook trapped.c",
           {momenta + trapped_recipe, "trapped.c"},
           "vz / MC / " + lorentz + " > sqrt(0.99)",
           "1",
           lorentz}};
}

using ByHand = size_t(AtomArrays in, KeptColumns out, double* field);

Rows compare_kernels(const SpecializedCase& one, const Atoms& atoms, int rounds) {
  stager::KernelCache kernels;
  TappedRun general({.operators = {{"", one.op}},
                     .taps = {.when_late = wire::WhenLate::wait},
                     .specializes = false},
                    kernels);
  TappedRun live({.operators = {{"", one.op}},
                  .taps = {.when_late = wire::WhenLate::wait},
                  .chooses_strategy = true},
                 kernels);
  general.box = live.box = true;
  // As in a simulation, there is time to compile between the first steps.
  for (int step = 0; step < 5; ++step) {
    live.blocked(atoms);
    general.blocked(atoms);
    ::usleep(700000);
  }
  const wire::Table kept = room_for(atoms);
  std::vector<double> field(atoms.id.size());
  size_t kept_by_hand = 0;
  TimedCases cases{[&] { return live.blocked(atoms); }, [&] { return general.blocked(atoms); }};
  const std::string source = fmt::format(
      "#define FIRST ({})\n#define REST ({})\n#define HAS_FIELD {:d}\n#define FIELD ({})\n{}{}",
      one.first, one.rest, !one.field.empty(), one.field.empty() ? "0" : one.field, by_hand_types,
      in_best_order);
  for (void* loop : compile_c(source, {"-O3", "-march=native", "-fno-math-errno"},
                              {"with_branches", "with_masks"})) {
    cases.emplace_back([&, loop] {
      return time_of([&] {
        kept_by_hand =
            reinterpret_cast<ByHand*>(loop)(atoms.arrays(), columns_of(kept), field.data());
      });
    });
  }
  const std::vector<Times> times = time_in_turns(cases, rounds);
  const std::vector<files::StepSummary> steps = live.stored_steps();
  if (steps.back().records_out != kept_by_hand)
    throw Error(fmt::format("{}: the kernel keeps {}, and the C {}", one.name,
                            steps.back().records_out, kept_by_hand));
  const auto is_general = [&steps](const files::StepSummary& step) {
    return step.kernels == steps[0].kernels;
  };
  return {
      speedup(one.name, times[0], times[1], "times as fast as the general kernel", 0.97),
      share_of(one.name, times[0], fastest(std::span(times).subspan(2)), "of C in the best order",
               1),
      {one.name, static_cast<double>(std::ranges::find_if_not(steps, is_general) - steps.begin()),
       "steps with the general kernel", std::nullopt, 3}};
}

}  // namespace

Rows bench_specialize(const Options& options) {
  Atoms atoms(200'000'000 / Atoms::bytes_each);
  atoms.place(1, false);
  Rows rows;
  for (const SpecializedCase& one : specialized_cases())
    std::ranges::move(compare_kernels(one, atoms, options.quick ? 9 : 31),
                      std::back_inserter(rows));
  return rows;
}

}  // namespace jitstager::apps
