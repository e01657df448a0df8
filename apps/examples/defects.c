// Keeps the atoms of a Lennard-Jones crystal that have lost neighbours: surfaces, cracks and
// dislocation cores. In in.crack and in.void the bulk has about -3.3 per atom.

PARAM double cut = -3.0;

FIELD double speed(record r) {
  return sqrt(r.vx * r.vx + r.vy * r.vy + r.vz * r.vz);
}

FILTER bool defect(record r) {
  return r.c_pe > cut;
}
