FIELD double f(record r) {
  int n = 0;
  do n += r.type; while (n < 7);
  return n;
}

//= first f 7 8 9 8
