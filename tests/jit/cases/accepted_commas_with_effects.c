static bool halve(double *value) { return (*value /= 2) > 0; }
FIELD double f(record r) {
  double sum = 0, half = r.id;
  int i, j;
  for (i = 0, j = 3; i < j; i++, j--) sum += j;
  return (void)r.x, assert(sum > 0), r.id > 0 && halve(&half), sum + half;
}

//= first f 5.5 6
