FILTER bool f(record r) { return r.id > global_stddev(odd) * 70; }
static bool odd(record r) { return r.id % 2; }
//= keeps 5
