/* The benchmarks compile this after by_hand.h, on the host that runs them. */
#define INLINE static inline __attribute__((always_inline))

INLINE const double* position(struct AtomArrays in, int structs, size_t i) {
  return structs ? in.structs[i].x : in.x + 3 * i;
}

INLINE void copy_atom(struct AtomArrays in, int structs, size_t i, struct KeptColumns out,
                      size_t k) {
  const double* x = position(in, structs, i);
  const double* v = structs ? in.structs[i].v : in.v + 3 * i;
  out.id[k] = structs ? in.structs[i].id : in.id[i];
  out.type[k] = structs ? in.structs[i].type : in.type[i];
  out.x[k] = x[0];
  out.y[k] = x[1];
  out.z[k] = x[2];
  out.vx[k] = v[0];
  out.vy[k] = v[1];
  out.vz[k] = v[2];
  out.pe[k] = structs ? in.structs[i].pe : in.pe[i];
}

INLINE size_t with_branches(struct AtomArrays in, int structs, double lo, double hi,
                            struct KeptColumns out) {
  size_t kept = 0;
  for (size_t i = 0; i < in.count; i++) {
    const double* x = position(in, structs, i);
    if (x[0] >= lo && x[0] < hi && x[1] >= lo && x[1] < hi && x[2] >= lo && x[2] < hi) {
      copy_atom(in, structs, i, out, kept++);
    }
  }
  return kept;
}

INLINE size_t with_masks(struct AtomArrays in, int structs, double lo, double hi,
                         struct KeptColumns out) {
  enum { block = 512 };
  size_t kept = 0;
  for (size_t first = 0; first < in.count; first += block) {
    const size_t n = in.count - first < block ? in.count - first : block;
    unsigned char mask[block];
    unsigned short picks[block];
    size_t picked = 0;
    for (size_t j = 0; j < n; j++) {
      const double* x = position(in, structs, first + j);
      mask[j] =
          (x[0] >= lo) & (x[0] < hi) & (x[1] >= lo) & (x[1] < hi) & (x[2] >= lo) & (x[2] < hi);
    }
    for (size_t j = 0; j < n; j++) {
      picks[picked] = (unsigned short)j;
      picked += mask[j];
    }
    for (size_t k = 0; k < picked; k++) copy_atom(in, structs, first + picks[k], out, kept++);
  }
  return kept;
}

size_t filter_with_branches(struct AtomArrays in, double lo, double hi, struct KeptColumns out) {
  return in.structs ? with_branches(in, 1, lo, hi, out) : with_branches(in, 0, lo, hi, out);
}

size_t filter_with_masks(struct AtomArrays in, double lo, double hi, struct KeptColumns out) {
  return in.structs ? with_masks(in, 1, lo, hi, out) : with_masks(in, 0, lo, hi, out);
}
