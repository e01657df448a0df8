// Keeps a random fraction of the records, the same ones in every step where they have ids. The
// column `weighting` says how many of the input's particles each stands for.

PARAM double fraction = 0.01;

FILTER bool chosen(record r) {
#if has_column(id)
  return sample(r.id, fraction);
#else
  return sample_record(r, fraction);
#endif
}

FIELD double weighting(record r) {
#if has_column(weighting)
  return r.weighting / fmin(fraction, 1);
#else
  return 1 / fmin(fraction, 1);
#endif
}
