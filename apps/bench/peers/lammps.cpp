// What output costs a live LAMMPS. No fix moves the atoms, so that LAMMPS's own timer for fixes has
// only the tap in it; the forces are computed all the same.
#include <fmt/format.h>

#include <numeric>
#include <sstream>

#include "apps/bench/melt.hpp"
#include "apps/bench/peers/peers.hpp"

namespace jitstager::apps {
namespace {

/// Of each thread, from a listing of their /proc schedstat files.
Times cpu_seconds(const Path& listing) {
  std::istringstream lines(posix::read_file(listing));
  Times seconds;
  for (std::string line; std::getline(lines, line);) seconds.push_back(std::stod(line) / 1e9);
  std::ranges::sort(seconds, std::greater());
  return seconds;
}

}  // namespace

Rows beside_dumps(const Contest& contest) {
  if (!Melt::is_available()) return {};
  constexpr int outputs = 2;
  Melt melt(40);
  const std::string filter = fmt::format("x < {}", melt.side() / 10 - 0.01);
  // Each run's first output, which warms the buffers, is part of its setup and is not timed.
  std::string script;
  for (int round = 0; round <= contest.rounds; ++round) {
    script +=
        fmt::format("fix atoms all smarttap 1 {}\nrun {}\nunfix atoms\n", Melt::columns, outputs);
    for (const char* name : {"atoms.bin", "atoms.dump"}) {
      script +=
          fmt::format("dump 1 all custom 1 \"{}\" {}\ndump_modify 1 thresh {}\nrun {}\nundump 1\n",
                      melt.path(name).string(), Melt::columns, filter, outputs);
    }
  }
  melt.run(script, {"-e", filter, "--placement", "tap", "--when-late", "wait"});
  const Times in_fixes = melt.section("Modify");
  const Times in_dumps = melt.section("Output");
  std::array<Times, 3> times;
  for (size_t run = 3; run < in_fixes.size(); ++run)
    times.at(run % 3).push_back((in_fixes[run] + in_dumps[run]) / outputs);
  const std::string name = fmt::format("LAMMPS, {} atoms, 10%, blocked", melt.atoms());
  return {speedup(name, times[0], times[1], "x less than a binary dump", 3),
          speedup(name, times[0], times[2], "x less than a text dump", 50)};
}

/// A difference of two runs' times would be lost in their noise, so the tap's own time is counted.
Rows over_whole_runs(const Contest& contest) {
  if (!Melt::is_available()) return {};
  Melt melt(20);
  const auto list_threads = [&melt](const char* name) {
    return fmt::format("shell \"cat /proc/$PPID/task/*/schedstat > '{}'\"",
                       melt.path(name).string());
  };
  const std::string script =
      fmt::format("fix atoms all smarttap 100 {}\nrun 200\n{}\nrun {} pre no\n{}", Melt::columns,
                  list_threads("before"), 100 * contest.rounds, list_threads("after"));
  struct Case {
    const char* name;
    Melt::Words options;
    double target;
  };
  Rows rows;
  for (const Case& one :
       {Case{"plain", {}, 0.5},
        {"box filter",
         {"-f", "builtin:box", "--set", "xlo=0", "--set", fmt::format("xhi={}", melt.side() / 10)},
         0.5},
        {"tail sampling", {"-f", "builtin:tails", "--set", "column=vx"}, 1}}) {
    melt.run(script, one.options);
    // The simulation's thread has used the most, and every other counts as the tap's.
    const Times before = cpu_seconds(melt.path("before"));
    const Times after = cpu_seconds(melt.path("after"));
    const double in_fix = melt.section("Modify").back();
    const double in_threads =
        std::reduce(after.begin() + 1, after.end()) - std::reduce(before.begin() + 1, before.end());
    const double simulation = after.at(0) - before.at(0) - in_fix;
    rows.push_back({fmt::format("LAMMPS, an output every 100 steps, {}", one.name),
                    100 * (in_fix + in_threads) / simulation, "% of its CPU time",
                    1000 * simulation, one.target});
  }
  return rows;
}

}  // namespace jitstager::apps
