// Keeps the particles of jitstager-gtc that are near one poloidal plane of the torus.
PARAM double plane = 0;
PARAM double within = 0.05;

FILTER bool near_the_plane(record r) {
  const double apart = fabs(r.zeta - plane);
  return fmin(apart, 2 * M_PI - apart) < within;
}
