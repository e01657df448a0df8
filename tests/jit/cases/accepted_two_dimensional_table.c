FIELD double f(record r) {
  static const int t[2][2] = {{1, 2}, {3, 4}};
  return t[r.type / 3][r.type % 2];
}

//= first f 2 1 4 3
