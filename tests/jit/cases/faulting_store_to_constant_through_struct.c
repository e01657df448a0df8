const double t[1] = {1};
FIELD double f(record r) {
  struct { double *p; } s = {(double *)t};
  s.p[0] = 5;
  return t[0];
}

//= faults 40 4 index out of bounds
