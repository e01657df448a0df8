const double mass[] = {0, 1.5, 12, 16, 63.5};
FIELD double f(record r) {
  return mass[r.type];
}

//= first f 1.5 12 16 63.5 1.5
