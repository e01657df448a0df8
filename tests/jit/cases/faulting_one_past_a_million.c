FIELD double f(record r) {
  int n = 0;
  for (int i = 0; i < 999999 + r.type; i++) n++;
  return n;
}

//= first f 1000000 nan
//= faults 30 3 too many loop iterations
