double hypot(double a, double b) { return a + b; }
FIELD double f(record r) {
  return hypot(r.x, 1);
}

//= first f 1 1.5
