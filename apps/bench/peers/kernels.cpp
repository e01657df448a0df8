// The time for which a tap blocks, beside other ways to filter in the simulation's own thread.
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

#include "apps/bench/peers/compiled.hpp"
#include "apps/bench/peers/peer.hpp"
#include "apps/bench/peers/peers.hpp"
#include "apps/bench/programs.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr std::string_view arrays_script =
#include <arrays.py.inc>
    ;

constexpr const char* costly_field = R"(
static const double barrier[4] = {0.5, 0.7, 1.1, 1.6};
FIELD double rate(record r) {
  const double speed = sqrt(r.vx * r.vx + r.vy * r.vy + r.vz * r.vz);
  return speed * exp((r.c_pe - barrier[r.type & 3]) / (1 + speed));
}
)";
constexpr const char* before_field = R"(
#include <math.h>
#define FIELD static inline
typedef struct { int type; double vx, vy, vz, c_pe; } record;
)";
constexpr const char* after_field = R"(
void rates(long n, const int *type, const double *v, const double *pe, double *restrict out) {
  for (long i = 0; i < n; i++) out[i] = rate((record){type[i], v[3 * i], v[3 * i + 1], v[3 * i + 2], pe[i]});
}
)";

/// The timed taps send nothing, so their result is checked in a run of its own.
size_t kept_by_the_tap(const Atoms& atoms, const PeerSetup& setup) {
  TappedRun run(Atoms::box_filter(),
                {.placement = wire::Placement::tap, .when_late = wire::WhenLate::wait},
                setup.kernels);
  run.blocked(atoms);
  return run.stored_steps().at(0).records_out;
}

double geometric_mean(const std::vector<double>& ratios) {
  double logarithms = 0;
  for (const double ratio : ratios) logarithms += std::log(ratio);
  return std::exp(logarithms / static_cast<double>(ratios.size()));
}

/// The time to bring the arrays from memory, by reading one byte of each cache line. No filter that
/// needs them can take less.
double time_to_read(const std::vector<std::string_view>& arrays) {
  return time_of([&] {
    for (const std::string_view array : arrays) {
      const volatile char* bytes = std::to_address(array.begin());
      for (size_t at = 0; at < array.size(); at += 64) static_cast<void>(bytes[at] + 0);
    }
  });
}

}  // namespace

Rows beside_c(const PeerSetup& setup) {
  Atoms atoms(PeerSetup::atoms);
  const wire::Table kept = room_for(atoms);
  atoms.place(0.1, false, true);
  const size_t expected = kept_by_the_tap(atoms, setup);
  for (BoxFilter* filter : filters_by_hand())
    require_same_count(static_cast<double>(filter(atoms.arrays(), 0, 1, columns_of(kept))),
                       expected);
  const posix::Mapping copy(PeerSetup::atoms * sizeof(Atom));
  TappedRun run(Atoms::box_filter(), TappedRun::unsent(), setup.kernels);
  TimedCases cases = {[&] { return run.blocked(atoms); },
                      [&] { return time_of([&] { atoms.copy_to(copy.data()); }); },
                      [&] { return time_to_read(atoms.memory()); },
                      [&] {
                        return time_to_read({{reinterpret_cast<const char*>(atoms.x.data()),
                                              atoms.x.size() * sizeof(double)}});
                      }};
  add_filters_by_hand(atoms, kept, cases);
  Rows rows;
  ProgressLine progress;
  for (const bool as_structs : {false, true}) {
    // Structs have no targets, as every filter must read all of them.
    const auto target = [as_structs](double of_arrays) {
      return as_structs ? std::nullopt : std::optional(of_arrays);
    };
    const std::string layout = as_structs ? "structs" : "arrays";
    std::vector<double> ratios;
    for (const bool clustered : {false, true}) {
      for (const int percent : {1, 10, 50, 90, 100}) {
        std::string name =
            fmt::format("{}, {}, {}%", layout, clustered ? "clustered" : "scattered", percent);
        progress.update([&] { return name; });
        atoms.place(percent / 100.0, clustered, as_structs);
        const std::vector<Times> times = time_in_turns(cases, setup.rounds);
        rows.push_back(share_of(name, times[0], fastest(std::span(times).subspan(4)),
                                "x hand-written C", target(1.05)));
        ratios.push_back(rows.back().value);
        if (clustered || (percent != 10 && percent != 100)) continue;
        rows.push_back(
            share_of(name, times[0], times[1], "x memcpy", target(percent == 100 ? 1 : 0.5)));
        rows.push_back(as_structs || percent == 100
                           ? share_of(name, times[0], times[2], "x reading the input")
                           : share_of(name, times[0], times[3], "x reading the positions"));
      }
    }
    rows.push_back({layout + ", geometric mean",
                    geometric_mean(ratios),
                    "x hand-written C",
                    {},
                    target(0.85)});
  }
  return rows;
}

Rows beside_python(const PeerSetup& setup) {
  if (time_python("import numba; print(1)", {}) == 0) {
    warn("numpy and numba are left out: set JITSTAGER_PYTHON to a Python that has them");
    return {};
  }
  Atoms atoms(PeerSetup::atoms);
  atoms.place(0.1, false);
  const size_t expected = kept_by_the_tap(atoms, setup);
  const ScratchDirectory scratch;
  std::vector<std::string> words{python_program(), "-c", std::string(arrays_script), ""};
  for (const std::string_view array : atoms.memory()) {
    words.push_back(scratch.path() / std::to_string(words.size()));
    posix::publish_file(words.back(), {array}, posix::Durability::synced);
  }
  TappedRun run(Atoms::box_filter(), TappedRun::unsent(), setup.kernels);
  TimedCases cases = {[&] { return run.blocked(atoms); }};
  for (const char* tool : {"numpy", "numba"}) {
    words[3] = tool;
    cases.emplace_back(
        [expected, peer = std::make_shared<Peer>(posix::Command{.arguments = words})] {
          const std::vector<double> answer = peer->take_turn();
          require_same_count(answer.at(1), expected);
          return answer[0];
        });
  }
  const std::vector<Times> times = time_in_turns(cases, 2 * setup.rounds);
  return {speedup("arrays, scattered, 10%", times[0], times[1], "x the speed of numpy", 4),
          speedup("arrays, scattered, 10%", times[0], times[2], "x the speed of numba", 1)};
}

Rows with_costly_field(const PeerSetup& setup) {
  const Atoms atoms(PeerSetup::atoms);
  std::vector<double> rates(PeerSetup::atoms);
  const wire::Operator op{.source = costly_field, .file = "rate.c", .fields = {"rate"}};
  TappedRun run(op, TappedRun::unsent(), setup.kernels);
  TimedCases cases = {[&] { return run.blocked(atoms); }};
  using Rates = void(size_t, const int32_t*, const double*, const double*, double*);
  for (void* compiled : compile_c(std::string(before_field) + costly_field + after_field,
                                  {"-O3", "-fno-math-errno"}, {"rates"})) {
    cases.emplace_back([&, function = reinterpret_cast<Rates*>(compiled)] {
      return time_of([&] {
        function(rates.size(), atoms.type.data(), atoms.v.data(), atoms.pe.data(), rates.data());
      });
    });
  }
  const std::vector<Times> times = time_in_turns(cases, 2 * setup.rounds);
  return {speedup("a FIELD with sqrt, exp and a table", times[0],
                  fastest(std::span(times).subspan(1)), "x the speed of generic C", 2)};
}

Rows with_first_steps(const PeerSetup& setup) {
  Atoms atoms(PeerSetup::atoms);
  atoms.place(0.1, false);
  Rows rows;
  for (const bool reserves : {true, false}) {
    Times first;
    Times later;
    for (int round = 0; round < setup.rounds / 2 + 1; ++round) {
      TappedRun run(Atoms::box_filter(), {}, setup.kernels);
      if (reserves) run.reserve(PeerSetup::atoms * Atoms::bytes_each);
      ::sleep(1);  // This stands for the simulation's setting up.
      first.push_back(run.blocked(atoms));
      later.push_back(median_times({[&] { return run.blocked(atoms); }}, 7)[0]);
    }
    rows.push_back(share_of(
        reserves ? "a first step, after smarttap_reserve" : "a first step, without it", first,
        later, "x a later step, keeping 10%", reserves ? std::optional(3.0) : std::nullopt));
  }
  return rows;
}

Rows with_small_steps(const PeerSetup& setup) {
  Atoms atoms(1000);
  atoms.place(0.1, false);
  TappedRun run(Atoms::box_filter(),
                {.placement = wire::Placement::tap, .when_late = wire::WhenLate::wait},
                setup.kernels);
  // Between lone steps the stager runs, the tap's code leaves the cache and its thread falls
  // asleep.
  Rows rows;
  std::vector<double> medians;
  for (const int in_a_row : {16, 1}) {
    const std::string name =
        in_a_row == 1 ? "1,000 records, lone steps" : "1,000 records, 16 steps in a row";
    constexpr int warming = 64;
    Times microseconds;
    double allocations = 0;
    for (int step = 1; step <= warming + 48 * setup.rounds; ++step) {
      // As in a simulation, the atoms have just been moved.
      atoms.place(0.1, false);
      const double seconds = step % in_a_row == 0 ? run.blocked(atoms) : run.step(atoms);
      if (step <= warming) continue;
      microseconds.push_back(1e6 * seconds);
      allocations += static_cast<double>(run.allocations());
    }
    medians.push_back(median(microseconds));
    rows.push_back({name, medians.back(), "us blocked", {}, 20, false, quartiles(microseconds)});
    rows.push_back(
        {name, allocations / static_cast<double>(microseconds.size()), "allocations", {}, 0});
  }
  rows.push_back({"1,000 records, lone steps", medians[1] / medians[0], "x a step of 16 in a row",
                  medians[0] / 1000, 1.5});
  return rows;
}

}  // namespace jitstager::apps
