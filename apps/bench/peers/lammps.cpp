// What output costs a live LAMMPS. No fix moves the atoms, so that LAMMPS's own timer for fixes has
// only the tap in it; the forces are computed all the same.
#include <fmt/format.h>

#include <numeric>

#include "apps/bench/melt.hpp"
#include "apps/bench/peers/peers.hpp"

namespace jitstager::apps {

Rows beside_dumps(const PeerSetup& setup) {
  if (!Melt::is_available()) return {};
  constexpr int outputs = 2;
  Melt melt(40);
  const std::string filter = fmt::format("x < {}", melt.side() / 10 - 0.01);
  // Each run's first output, which warms the buffers, is part of its setup and is not timed.
  std::string script;
  for (int round = 0; round <= setup.rounds; ++round) {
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
  return {speedup(name, times[0], times[1], "x less than a binary dump", 4),
          speedup(name, times[0], times[2], "x less than a text dump", 50)};
}

/// Both routes of --lmp. The plugin needs the builds of LAMMPS that `./dev bench` installs.
Rows in_own_lammps(const PeerSetup& setup) {
  const std::optional<Path> own = posix::find_program("lmp");
  if (!Melt::is_available() || !own) return {};
  constexpr int runs = 6;
  constexpr int outputs = 4;
  Melt melt(25);
  const std::string filter = fmt::format("x < {}", melt.side() / 10 - 0.01);
  std::string script = fmt::format("dump 1 all custom 1 \"{}\" {}\n",
                                   melt.path("atoms.bin").string(), Melt::columns);
  for (int run = 0; run < runs; ++run) script += fmt::format("run {}\n", outputs);
  const auto blocked = [&melt] {
    Times times = melt.section("Modify");
    std::ranges::transform(times, melt.section("Output"), times.begin(), std::plus());
    times.erase(times.begin());  // The first run has the buffers' first use.
    return median(times) / outputs;
  };
  const auto tapped = [&](Melt::Words options) {
    options.insert(options.end(), {"--replace-dump", "1", "-e", filter, "--placement", "tap",
                                   "--when-late", "wait"});
    return [&, options] {
      melt.run(script, options);
      return blocked();
    };
  };
  TimedCases cases{[&] {
                     melt.run_untapped(script, *own);
                     return blocked();
                   },
                   tapped({"--lmp", *own, "--route", "dump"})};
  if (const char* builds = std::getenv("JITSTAGER_LAMMPS_BUILDS")) {
    cases.emplace_back(tapped({}));
    cases.emplace_back(tapped({"--lmp", Path(builds) / "lammps-serial/bin/lmp", "--headers",
                               Path(builds) / "lammps-wheel"}));
  }
  const std::vector<Times> times = time_in_turns(cases, (setup.rounds + 1) / 2, false);
  const auto row = [&](const char* route, size_t baseline, const char* unit, double target) {
    return Row{fmt::format("LAMMPS, {} atoms, 10%, blocked, {}", melt.atoms(), route),
               median(times[baseline + 1]) / median(times[baseline]),
               unit,
               1000 * median(times[baseline]),
               target,
               false};
  };
  Rows rows{row("through its dump", 0, "x its binary dump to a file", 1.5)};
  if (times.size() > 2) rows.push_back(row("through the plugin", 2, "x the linked fix", 1.1));
  return rows;
}

/// A difference of two runs' times would be lost in their noise, so the tap's own time is counted.
Rows over_whole_runs(const PeerSetup& setup) {
  if (!Melt::is_available()) return {};
  Melt melt(20);
  // The velocities are drawn anew for each output, so that a quantile has work to do.
  std::string intervals;
  for (int round = 1; round <= setup.rounds; ++round)
    intervals += fmt::format("velocity all create 1.44 {}\nrun 100 pre no\n", round);
  const std::string script = fmt::format("fix atoms all smarttap 100 {}\nrun 200\n{}",
                                         Melt::columns, melt.metered(intervals));
  const std::array<std::pair<const char*, double>, 3> targets = {
      {{"plain", 0.5}, {"box-filtered", 0.5}, {"sampled", 1}}};
  TimedCases cases;
  for (const auto& [op, target] : targets) {
    Melt::Words options = melt.options_for(op);
    options.insert(options.end(), {"--placement", "tap", "--when-late", "wait"});
    cases.emplace_back([&melt, &script, options] {
      melt.run(script, options);
      const Times in_fixes = melt.section("Modify");
      const double in_fix = std::reduce(in_fixes.begin() + 1, in_fixes.end());
      const auto [simulation, other_threads] = melt.metered_seconds();
      return 100 * (in_fix + other_threads) / (simulation - in_fix);
    });
  }
  const std::vector<Times> shares = time_in_turns(cases, (setup.rounds + 4) / 5, false);
  Rows rows;
  for (size_t c = 0; c < targets.size(); ++c) {
    rows.push_back({fmt::format("LAMMPS, an output every 100 steps, {}", targets[c].first),
                    median(shares[c]),
                    "% of its CPU time",
                    {},
                    targets[c].second,
                    false,
                    quartiles(shares[c])});
  }
  return rows;
}

}  // namespace jitstager::apps
