// A beam's charge, energy, emittance, spectrum and phase space. It is the particles with uz above
// `least_uz`, since a record without weight counts in no feature.
PARAM double least_uz = 1, most_MeV = 100, widest = 10e-6, most_ux = 10;

WEIGHT double in_beam(record r) { return r.uz > least_uz ? r.weighting : 0; }

SERIES double beam_charge(void) { return global_sum(charge); }
SERIES double mean_MeV(void) { return global_mean(energy_MeV); }
SERIES double spread_MeV(void) { return global_stddev(energy_MeV); }
SERIES double emittance_x(void) {
  return sqrt(global_cov(x, x) * global_cov(ux, ux) - pow(global_cov(x, ux), 2));
}
PROFILE(spectrum, energy_MeV, energy_MeV, 0, most_MeV, 50);
PROFILE(phase_space, energy_MeV, x, -widest, widest, 40, ux, -most_ux, most_ux, 30);
