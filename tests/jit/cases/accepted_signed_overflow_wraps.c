FIELD int f(record r) {
  return INT_MAX - 1 + r.type;
}
FILTER bool keep(record r) {
  return (INT_MAX - 1 + r.type < 0) == (r.type > 1);
}

//= keeps 40
//= first f 2147483647 -2147483648
