// The mean squared displacement since the first step, as `compute msd` gives it.
SERIES double msd(void) { return global_mean(displacement(r) * displacement(r)); }
