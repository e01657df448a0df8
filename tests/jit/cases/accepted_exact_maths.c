FIELD double f(record r) {
  int e;
  double whole, part = modf(r.x, &whole);
  return frexp(8, &e) + e + part + fmod(r.id, 2) + abs(-r.type) + fmin(NAN, 1) + round(2.5);
}

//= first f 10.5 11
