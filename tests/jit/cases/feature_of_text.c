FILTER bool f(record r) { return r.x > global_max(element); }
//= refused 1 only numbers
