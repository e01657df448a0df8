// The mean squared displacement, as `compute msd` gives it. The script needs
// `compute moved all displace/atom`, whose fourth column is the distance from the start.
SERIES double msd(void) { return global_mean(c_moved[4] * c_moved[4]); }
