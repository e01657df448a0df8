FIELD double f(record r) {
  char a[16];
  memset(a, 1, r.type - 2);
  return 1;
}

//= faults 10 3 index out of bounds
