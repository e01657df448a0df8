FIELD double f(record r) {
  return 2 * r.x;
}
FILTER bool keep(record r) {
  return f(r) > 37;
}

//= keeps 2
//= first f 38 39
