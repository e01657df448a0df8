FILTER bool f(record r) { const double x = fabs(r.x); return x > global_mean(x); }
//= refused 1 is a local variable
