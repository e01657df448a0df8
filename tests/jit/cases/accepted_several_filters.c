FILTER bool a(record r) { return r.type == 1; }
FILTER int b(record r) { return r.id / 20; }

//= keeps 5
//= first id 21 25
