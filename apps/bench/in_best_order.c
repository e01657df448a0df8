/* A filter as a careful programmer would write it into the simulation. `bench specialize` compiles
   this after by_hand.h, with the macros FIRST, REST and FIELD. */
#include <math.h>

#define MC (9.1093837015e-31 * 299792458.0)
#define LOAD(i)                                                                    \
  const double x = in.x[3 * (i)], y = in.x[3 * (i) + 1], z = in.x[3 * (i) + 2];    \
  const double vx = in.v[3 * (i)], vy = in.v[3 * (i) + 1], vz = in.v[3 * (i) + 2]; \
  const double pe = in.pe[i]
#define STORE(i)                                        \
  out.id[kept] = in.id[i], out.type[kept] = in.type[i]; \
  out.x[kept] = x, out.y[kept] = y, out.z[kept] = z;    \
  out.vx[kept] = vx, out.vy[kept] = vy, out.vz[kept] = vz; \
  out.pe[kept] = pe;                                    \
  if (HAS_FIELD) field[kept] = FIELD;                   \
  kept++

size_t with_branches(struct AtomArrays in, struct KeptColumns out, double* field) {
  size_t kept = 0;
  for (size_t i = 0; i < in.count; i++) {
    LOAD(i);
    if (!FIRST || !REST) continue;
    STORE(i);
  }
  return kept;
}

size_t with_masks(struct AtomArrays in, struct KeptColumns out, double* field) {
  enum { block = 512 };
  size_t kept = 0;
  for (size_t first = 0; first < in.count; first += block) {
    const size_t n = in.count - first < block ? in.count - first : block;
    unsigned char mask[block];
    unsigned short picks[block];
    size_t picked = 0;
    for (size_t j = 0; j < n; j++) {
      LOAD(first + j);
      mask[j] = FIRST;
    }
    for (size_t j = 0; j < n; j++) {
      picks[picked] = (unsigned short)j;
      picked += mask[j];
    }
    for (size_t k = 0; k < picked; k++) {
      LOAD(first + picks[k]);
      if (!REST) continue;
      STORE(first + picks[k]);
    }
  }
  return kept;
}
