WEIGHT double w(record r) { return r.type == 1 ? 3 : r.type == 2 ? 1 : r.type == 3 ? -1 : NAN; }
FIELD double n(record r) { return global_count(); }
FIELD double mean(record r) { return global_mean(type); }
FIELD double most(record r) { return global_max(type); }
//= first n 20
//= first mean 1.25
//= first most 2
