FIELD double f(record r) {
  double a = 1 + 0x1p-30 * r.type;
  return a * a - (1 + 0x1p-29 * r.type);
}

//= first f 0 0
