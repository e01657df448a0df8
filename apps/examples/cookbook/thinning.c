// All fast particles and a fraction of the rest, whose weights grow to stand for the others.
PARAM double fast = 1e-21;  // A momentum along z.
PARAM double fraction = 0.1;

static double chance(record r) { return fabs(r.momentum_z) > fast ? 1 : fraction; }

FILTER bool chosen(record r) { return sample(r.id, chance(r)); }
FIELD double weighting(record r) { return r.weighting / chance(r); }
