FIELD double f(record r) {
  goto skip;
  double a, v[4];
  skip:
  return a + v[r.type - 1];
}

//= first f 0 0 0
