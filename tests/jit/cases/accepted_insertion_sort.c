FIELD double f(record r) {
  double v[4] = {r.c_s[3], r.y, r.x, r.c_s[1]};
  for (int i = 1; i < 4; i++)
    for (int j = i; j > 0 && v[j] < v[j - 1]; j--) { double t = v[j]; v[j] = v[j - 1]; v[j - 1] = t; }
  return v[2];
}

//= first f 1 11 21
