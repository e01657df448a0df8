FIELD double f(record r) {
  double v[3] = {1, r.x, r.y}, sum = 0;
  for (double *p = v; p != v + 3; p++) sum += *p;
  return sum;
}

//= first f 1 0.5 0
