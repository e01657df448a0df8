FIELD double x(record r) { return r.x + 100; }
FIELD double old(record r) { return r.x; }

//= first x 100 100.5
//= first old 0 0.5
