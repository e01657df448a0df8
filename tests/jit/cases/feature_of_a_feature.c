double gap(record r) { return r.x - global_mean(x); }
FILTER bool f(record r) { return gap(r) > global_stddev(gap); }
//= refused 1 cannot use a feature itself
