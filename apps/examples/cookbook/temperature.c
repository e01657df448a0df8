// The temperature and the potential energy of an atom, overall and in slabs along x.
PARAM double kB = 1, mvv2e = 1;  // In metal units these are 8.617343e-5 and 1.0364269e-4.
PARAM int slabs = 20;

double heat(record r) {
  return mvv2e * r.mass * (r.vx * r.vx + r.vy * r.vy + r.vz * r.vz) / (3 * kB);
}

// LAMMPS's own temperature leaves out the three degrees of freedom of the centre of mass.
SERIES double temperature(void) { return global_sum(heat) / (global_count() - 1); }
SERIES double energy(void) { return global_mean(c_pe); }
PROFILE(temperature, heat, x, step.lo[0], step.hi[0], slabs);
PROFILE(energy, c_pe, x, step.lo[0], step.hi[0], slabs);
