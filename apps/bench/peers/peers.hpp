// The parts of `bench peers`.
#pragma once

#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"

namespace jitstager::apps {

struct Contest {
  static constexpr size_t atoms = 200'000'000 / Atoms::bytes_each;

  stager::KernelCache& kernels;
  int rounds = 0;
};

/// Throws Error unless a peer has kept as many atoms as we have.
void require_same_count(double theirs, size_t ours);

// What the simulation's own thread spends.
Rows beside_c(const Contest& contest);
Rows beside_python(const Contest& contest);
Rows with_costly_field(const Contest& contest);
Rows with_small_steps(const Contest& contest);

// Getting the data away.
Rows beside_sst(const Contest& contest);
Rows beside_writers(const Contest& contest);
Rows beside_fi_read(const Contest& contest);

// In LAMMPS.
Rows beside_dumps(const Contest& contest);
Rows over_whole_runs(const Contest& contest);

}  // namespace jitstager::apps
