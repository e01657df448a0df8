FIELD long beside_unsigned(record r) { return abs(-r.type) - 5u; }
FIELD long wraps(record r) { return abs(-r.type) * 2147483647; }
FIELD long of_unsigned(record r) { return abs(r.type - 5u); }
FIELD long of_narrow(record r) { return abs((short)-r.type) + abs(r.type > 1) + sizeof abs('a'); }
FIELD long of_wide(record r) { return abs(r.id - 5000000000); }
FIELD int kin(record r) {
  return _Generic(labs(r.type), long: 1, default: 0) + _Generic(llabs(r.type), long long: 1, default: 0);
}

//= first beside_unsigned 4294967292 4294967293
//= first wraps 2147483647 -2
//= first of_unsigned 4 3
//= first of_narrow 5 7
//= first of_wide 4999999999
//= first kin 2
