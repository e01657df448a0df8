double at(const double *v, int i) {
  return v[i];
}
FIELD double f(record r) {
  double v[3] = {1, 2, 3};
  return at(v, r.type);
}

//= faults 20 2 index out of bounds
