// Electrons that are trapped in a wake along z, because they outrun it. Momenta are in SI units.
PARAM double wake_gamma = 10;  // Of the wake's phase velocity.

static const double mc = 9.1093837015e-31 * 299792458.0;

FIELD double lorentz(record r) {
  const double ux = r.momentum_x / mc, uy = r.momentum_y / mc, uz = r.momentum_z / mc;
  return sqrt(1 + ux * ux + uy * uy + uz * uz);
}

FILTER bool trapped(record r) {
  return r.momentum_z / mc / lorentz(r) > sqrt(1 - 1 / (wake_gamma * wake_gamma));
}
