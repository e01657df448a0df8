FIELD double f(record r) {
  struct { int v[2]; int other; } s = {{1, 2}, 3};
  return s.v[r.type / 2];
}

//= faults 10 3 index out of bounds
