FIELD double f(record r) {
  double v[4];
  for (int i = 0; i <= r.type; i++) v[i] = i;
  return v[1];
}

//= faults 10 3 index out of bounds
