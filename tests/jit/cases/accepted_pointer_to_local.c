void swap(double *p, double *q) { double t = *p; *p = *q; *q = t; }
FIELD double f(record r) {
  double a = r.x, b = r.y;
  swap(&a, &b);
  return a;
}

//= first f -0 -1 -2
