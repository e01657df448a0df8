struct span { const double *at; int n; };
struct span make(const double *at, int n) { return (struct span){at, n}; }
double total(struct span s) { double t = 0; while (s.n--) t += *s.at++; return t; }
FIELD double f(record r) {
  double v[3] = {r.x, 1, 2};
  return total(make(v, 3));
}

//= first f 3 3.5
