// Whole molecules, the same ones in every step and in every run.
PARAM double fraction = 0.1;

FILTER bool chosen(record r) { return sample(r.mol, fraction); }
