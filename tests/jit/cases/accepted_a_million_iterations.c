FIELD double f(record r) {
  int n = 0;
  for (int i = 0; i < 1000000; i++) n++;
  return n;
}

//= first f 1000000
