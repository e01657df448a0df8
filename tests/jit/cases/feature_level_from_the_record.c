FILTER bool f(record r) { return r.x > global_quantile(x, r.y); }
//= refused 1 only constants and PARAMs
