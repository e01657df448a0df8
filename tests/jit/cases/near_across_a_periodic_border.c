bool site(record r) { return r.id == 1; }
FILTER bool f(record r) { r.y = 0; return near(r, site, 1); }
//= keeps 5
//= first id 1 2 3 39 40
