// Keeps the records in a box with faces along the axes. On a periodic axis the box may reach across
// the border, as -5 to 5 or 95 to 5 does in a cell from 0 to 100. The cell may be tilted.

PARAM double xlo = -INFINITY, xhi = INFINITY;
PARAM double ylo = -INFINITY, yhi = INFINITY;
PARAM double zlo = -INFINITY, zhi = INFINITY;

// Moves p by whole cell edges to its first image above the lower bound of this axis.
static bool within(double p[3], int axis, double lo, double hi) {
  const double length = step.cell[axis][axis];
  if (step.periodic[axis] && isfinite(hi - lo)) {
    if (hi < lo) hi += length;
    const double images = floor((p[axis] - lo) / length);
    p[0] -= images * step.cell[axis][0];
    p[1] -= images * step.cell[axis][1];
    p[2] -= images * step.cell[axis][2];
  }
  return p[axis] >= lo && p[axis] <= hi;
}

FILTER bool in_box(record r) {
  // As in LAMMPS, edge a must lie along x and edge b in the xy plane. So z goes first.
  assert(step.cell[0][1] == 0 && step.cell[0][2] == 0 && step.cell[1][2] == 0);
  double p[3] = {r.x, r.y};
#if has_column(z)
  p[2] = r.z;
#endif
  return within(p, 2, zlo, zhi) && within(p, 1, ylo, yhi) && within(p, 0, xlo, xhi);
}
