FIELD double f(record r) {
  double a[2] = {1, 2}, b[3] = {3, 4, 5};
  double *p = r.type < 2 ? a : b;
  return p[r.type % 3];
}

//= first f 2 5 3 4
