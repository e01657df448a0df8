// Keeps the two tails of a column's distribution as records, and its core as the histogram `core`.
// Every record is in one or the other. `--set column=vx` chooses the column at launch.

#define COLUMN c_pe

PARAM double tail = 0.01;  // The share of the records in each tail.
PARAM int bins = 0;        // With 0, the bins' width follows the rule of Freedman and Diaconis.

static double low(void) { return global_quantile(COLUMN, tail); }
static double high(void) { return global_quantile(COLUMN, 1 - tail); }

static double bin_count(void) {
  if (bins > 0) return bins;
  const double spread = global_quantile(COLUMN, 0.75) - global_quantile(COLUMN, 0.25);
  return fmin(ceil((high() - low()) / (2 * spread / cbrt(global_count()))), 4096);
}

// Written so that NaN is kept, and everything if the core has no finite bounds.
FILTER bool in_tail(record r) {
  return !(r.COLUMN >= low() && r.COLUMN <= high() && isfinite(high() - low()));
}

HISTOGRAM(core, COLUMN, low(), high(), bin_count());
