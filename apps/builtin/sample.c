// Keeps a random fraction of the records, the same ones in every step where they have ids. The
// column `weighting` says how many of the input's particles each stands for.

PARAM double fraction = 0.01;
PARAM long seed = 0;  // To sample a sample, give another seed than the first time. It needs ids.

FILTER bool chosen(record r) {
#if has_column(id)
  return sample(r.id + seed * 0x2545f4914f6cdd1d, fraction);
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
