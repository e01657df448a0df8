FIELD double a(record r) { return 1; }
FIELD int b(record r) { return 4 / (r.type - 1); }

//= first a nan 1
//= first b 0 4
//= faults 10 2 integer division by zero
