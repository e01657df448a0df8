// The most highly stressed atoms, from `compute stress all stress/atom NULL`. LAMMPS gives stress
// times volume, in the order xx, yy, zz, xy, xz, yz.
PARAM double level = 0.99;

static double square(double value) { return value * value; }

FIELD double von_mises(record r) {
  const double normal = square(r.c_stress[1] - r.c_stress[2]) +
                        square(r.c_stress[2] - r.c_stress[3]) +
                        square(r.c_stress[3] - r.c_stress[1]);
  const double shear = square(r.c_stress[4]) + square(r.c_stress[5]) + square(r.c_stress[6]);
  return sqrt(normal / 2 + 3 * shear);
}

FILTER bool stressed(record r) { return von_mises(r) > global_quantile(von_mises, level); }
