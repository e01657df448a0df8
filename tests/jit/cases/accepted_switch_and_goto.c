FIELD double f(record r) {
  int n = 0;
  again:
  switch (r.type) { case 1: n += 5; break; case 2: n += 2; [[fallthrough]]; default: n++; }
  if (n < 5) goto again;
  return n;
}

//= first f 5 6 5
