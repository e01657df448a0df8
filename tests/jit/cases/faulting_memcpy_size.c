FIELD double f(record r) {
  char a[16] = {0}, b[32] = {1};
  memcpy(a, b, 8 * r.type);
  return a[0];
}

//= first f 1 1 nan
//= faults 20 3 index out of bounds
