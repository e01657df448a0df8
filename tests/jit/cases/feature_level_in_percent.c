FILTER bool f(record r) { return r.x > global_quantile(x, 99); }
//= refused 1 99% is 0.99
