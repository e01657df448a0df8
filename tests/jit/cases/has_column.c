#if has_column(c_s) && !has_column(vx)
FILTER bool f(record r) { return r.id < 3; }
#endif
//= keeps 2
