// Defects round a crack: atoms that have lost neighbours, without the sample's own free surfaces.
PARAM double cut = -3.0;   // A little above the bulk's energy.
PARAM double margin = 3;   // How deep the surfaces reach.

static bool inside(double place, int axis) {
  return step.periodic[axis] || (place > step.lo[axis] + margin && place < step.hi[axis] - margin);
}

FILTER bool defect(record r) {
  return r.c_pe > cut && inside(r.x, 0) && inside(r.y, 1) && inside(r.z, 2);
}
