FIELD double f(record r) {
  int v[8];
  return &v[r.type] - v;
}

//= first f 1 2 3
