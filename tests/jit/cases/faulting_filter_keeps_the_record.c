FILTER bool keep(record r) {
  const int v[4] = {0};
  return v[r.type];
}
FIELD double f(record r) {
  return 1;
}

//= keeps 10
//= first id 4 8
//= first f nan
//= faults 10 3 index out of bounds
