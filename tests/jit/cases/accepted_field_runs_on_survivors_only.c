FILTER bool keep(record r) {
  return r.type != 1;
}
FIELD double f(record r) {
  return 6 / (r.type - 1);
}

//= keeps 30
//= first f 6 3 2
