static inline double twice(const record *r) { return 2 * r->x; }
FIELD double f(record r) {
  return twice(&r);
}

//= first f 0 1 2
