PARAM int percent = 10;
FILTER bool f(record r) { return r.x > global_quantile(x, fmax(0, 1 - percent / 100.0)); }
//= keeps 4
