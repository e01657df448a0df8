FILTER bool f(record r) { return r.x > global_mean(r.x * r.x); }
//= refused 1 name of a column or of a function
