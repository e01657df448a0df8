// The parts of `bench peers`.
#pragma once

#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"

namespace jitstager::apps {

/// What all the comparisons share.
struct PeerSetup {
  static constexpr size_t atoms = 200'000'000 / Atoms::bytes_each;

  stager::KernelCache& kernels;
  int rounds = 0;
};

/// Throws Error unless a peer has kept as many atoms as we have.
void require_same_count(double theirs, size_t ours);

// What the simulation's own thread spends.
Rows beside_c(const PeerSetup& setup);
Rows beside_python(const PeerSetup& setup);
Rows with_costly_field(const PeerSetup& setup);
Rows with_first_steps(const PeerSetup& setup);
Rows with_small_steps(const PeerSetup& setup);

// Getting the data away.
Rows beside_sst(const PeerSetup& setup);
Rows beside_writers(const PeerSetup& setup);
Rows beside_fi_read(const PeerSetup& setup);

// In LAMMPS.
Rows beside_dumps(const PeerSetup& setup);
Rows in_own_lammps(const PeerSetup& setup);
Rows over_whole_runs(const PeerSetup& setup);

Rows beside_warpx(const PeerSetup& setup);

}  // namespace jitstager::apps
