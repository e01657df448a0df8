FIELD bool a(record r) { return r.type - 1; }
FIELD short b(record r) { return -r.id; }
FIELD float c(record r) { return r.x; }

//= first a 0 1 1
//= first b -1 -2
//= first c 0 0.5
