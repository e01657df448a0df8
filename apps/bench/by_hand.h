/* The box filter as a careful programmer would write it into the simulation. */
#ifndef JITSTAGER_BY_HAND_H
#define JITSTAGER_BY_HAND_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As LAMMPS holds atoms: 68 bytes each, in five arrays. */
struct AtomArrays {
  size_t count;
  const int64_t* id;
  const int32_t* type;
  const double* x; /* Three for each atom. */
  const double* v; /* Likewise. */
  const double* pe;
};

struct KeptColumns {
  int64_t* id;
  int32_t* type;
  double *x, *y, *z, *vx, *vy, *vz, *pe;
};

/* Both keep the atoms with lo <= x, y, z < hi, and return how many. */
size_t filter_with_branches(struct AtomArrays in, double lo, double hi, struct KeptColumns out);
size_t filter_with_masks(struct AtomArrays in, double lo, double hi, struct KeptColumns out);

#ifdef __cplusplus
}
#endif

#endif
