/* Compiled with -O3 -march=native. */
#include "apps/bench/by_hand.h"

static inline void copy_atom(struct AtomArrays in, size_t i, struct KeptColumns out, size_t k) {
  out.id[k] = in.id[i];
  out.type[k] = in.type[i];
  out.x[k] = in.x[3 * i];
  out.y[k] = in.x[3 * i + 1];
  out.z[k] = in.x[3 * i + 2];
  out.vx[k] = in.v[3 * i];
  out.vy[k] = in.v[3 * i + 1];
  out.vz[k] = in.v[3 * i + 2];
  out.pe[k] = in.pe[i];
}

size_t filter_with_branches(struct AtomArrays in, double lo, double hi, struct KeptColumns out) {
  size_t kept = 0;
  for (size_t i = 0; i < in.count; i++) {
    const double* x = in.x + 3 * i;
    if (x[0] >= lo && x[0] < hi && x[1] >= lo && x[1] < hi && x[2] >= lo && x[2] < hi) {
      copy_atom(in, i, out, kept++);
    }
  }
  return kept;
}

size_t filter_with_masks(struct AtomArrays in, double lo, double hi, struct KeptColumns out) {
  enum { block = 512 };
  size_t kept = 0;
  for (size_t first = 0; first < in.count; first += block) {
    const size_t n = in.count - first < block ? in.count - first : block;
    unsigned char mask[block];
    unsigned short picks[block];
    size_t picked = 0;
    for (size_t j = 0; j < n; j++) {
      const double* x = in.x + 3 * (first + j);
      mask[j] =
          (x[0] >= lo) & (x[0] < hi) & (x[1] >= lo) & (x[1] < hi) & (x[2] >= lo) & (x[2] < hi);
    }
    for (size_t j = 0; j < n; j++) {
      picks[picked] = (unsigned short)j;
      picked += mask[j];
    }
    for (size_t k = 0; k < picked; k++) copy_atom(in, first + picks[k], out, kept++);
  }
  return kept;
}
