FIELD double x(record r) { return -r.x; }
FIELD double both(record r) { return global_max(r.x) - global_min(x); }
//= first both 39
