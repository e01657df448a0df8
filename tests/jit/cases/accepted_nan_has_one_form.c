FIELD double f(record r) {
  return -sqrt(-1 - r.x);
}
FIELD double g(record r) { return copysign(1, -sqrt(-1 - r.x)); }

//= first f nan nan
//= first g 1 1
