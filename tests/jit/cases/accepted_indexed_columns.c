FIELD double f(record r) {
  return r.c_s[1] + r.c_s[3];
}

//= first f 4 24
