FILTER bool keep(record r) {
  return 1 / (r.id - 9) + 2;
}
FIELD double f(record r) {
  return 1 / (r.id - 3);
}

//= faults 2 5 integer division by zero
