/* The box filter as a careful programmer would write it into the simulation. */
#ifndef JITSTAGER_BY_HAND_H
#define JITSTAGER_BY_HAND_H

#include <stddef.h>
#include <stdint.h>

struct Atom {
  int64_t id;
  int32_t type;
  double x[3], v[3], pe;
};

/* As LAMMPS holds atoms, in five arrays; or as structs, if there are those. */
struct AtomArrays {
  size_t count;
  const int64_t* id;
  const int32_t* type;
  const double* x; /* Three for each atom. */
  const double* v; /* Likewise. */
  const double* pe;
  const struct Atom* structs;
};

struct KeptColumns {
  int64_t* id;
  int32_t* type;
  double *x, *y, *z, *vx, *vy, *vz, *pe;
};

/* Keeps the atoms with lo <= x, y, z < hi, and returns how many. */
typedef size_t BoxFilter(struct AtomArrays in, double lo, double hi, struct KeptColumns out);

#endif
