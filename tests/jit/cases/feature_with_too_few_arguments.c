FILTER bool f(record r) { return r.x > global_quantile(x); }
//= refused 1 too few arguments
