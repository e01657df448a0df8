FIELD double f(record r) {
  double sum = 0;
  for (int k = 1; k <= 3; k++) sum += r.c_s[k];
  return sum;
}

//= first f 6 36
