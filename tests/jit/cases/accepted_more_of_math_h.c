FIELD double f(record r) {
  double s, c;
  sincos(0, &s, &c);
  return c + ilogb(8) + (fpclassify(r.x) == FP_ZERO) + isless(r.x, 0.25);
}

//= first f 6 4
