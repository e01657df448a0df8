int inverse(record r) { return 12 / (r.type - 1); }
FILTER bool f(record r) { return global_mean(inverse) != 22 / 3.0; }
//= keeps 10
//= faults 10 1 integer division by zero
