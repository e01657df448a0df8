// Live LAMMPS for the benchmarks: a hot Lennard-Jones crystal, run by the real command.
#pragma once

#include "apps/bench/results.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/files/step_summary.hpp"

namespace jitstager::apps {

class Melt {
 public:
  using Words = std::vector<std::string>;
  static constexpr const char* columns = "id type x y z vx vy vz";

  /// Whether this build has LAMMPS. Prints a warning if not.
  static bool is_available();

  /// The crystal has 4 * cells^3 atoms.
  explicit Melt(int cells) : cells_(cells) {}

  int atoms() const { return 4 * cells_ * cells_ * cells_; }
  double side() const;
  Path path(const Path& name) const { return scratch_.path() / name; }

  /// The options for `plain`, `box-filtered` (keeping a tenth), `tagged` or `sampled` output.
  Words options_for(const std::string& op) const;

  /// Puts a script's `commands` between readings of the CPU time of each thread.
  std::string metered(const std::string& commands) const;
  struct CpuSeconds {
    double simulation;
    double other_threads;  ///< They all count as the tap's.
  };
  /// The CPU time of one rank during the metered commands.
  CpuSeconds metered_seconds() const;

  /// `commands` follow those that make the crystal, which has no integrator yet.
  void run(const std::string& commands, Words options);
  /// The same, in the LAMMPS binary `program` and without us.
  void run_untapped(const std::string& commands, const Path& program);
  /// The seconds in a section of LAMMPS's own timings, such as Output, for each `run` of the
  /// script.
  Times section(const std::string& name) const;
  std::vector<files::StepSummary> steps(const std::string& stream = "atoms") const;

 private:
  Path write_script(const std::string& commands) const;
  int cells_;
  ScratchDirectory scratch_;
};

}  // namespace jitstager::apps
