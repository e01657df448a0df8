FILTER bool f(record r) { return r.x > global_mean(r.x * r.x) / 10; }
//= keeps 14
