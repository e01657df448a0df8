FILTER bool a(record r) { return r.type != 1; }
FILTER bool b(record r) { return 6 / (r.type - 1) > 2; }

//= keeps 20
