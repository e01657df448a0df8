double *local(double v) { double copy = v, *p = &copy; return p; }
FIELD double f(record r) {
  return *local(r.x);
}

//= first f 0 0.5
