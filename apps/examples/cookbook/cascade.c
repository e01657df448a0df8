// Hot atoms in a collision cascade. The threshold follows the mean as the cascade cools.
PARAM double factor = 4;

FIELD double kinetic(record r) {
  return 0.5 * r.mass * (r.vx * r.vx + r.vy * r.vy + r.vz * r.vz);
}

FILTER bool hot(record r) { return kinetic(r) > factor * global_mean(kinetic); }
