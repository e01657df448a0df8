FIELD double f(record r) {
  int n = 0;
  for (int i = 0; i < 2000; i++) for (int j = 0; j < 2000; j++) n++;
  return n;
}

//= faults 40 3 too many loop iterations
