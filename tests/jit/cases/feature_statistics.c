FIELD double n(record r) { return global_count(); }
FIELD double range(record r) { return global_max(x) - global_min(r.y); }
FIELD double total(record r) { return global_sum(c_s[2]) + global_mean(id); }
FILTER bool f(record r) { return r.x > global_quantile(x, 0.75); }
//= keeps 10
//= first n 40
//= first range 58.5
//= first total 7900.5
