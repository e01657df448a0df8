const double mass[] = {0, 1, 2, 3};
FIELD double f(record r) {
  return mass[r.type];
}

//= keeps 40
//= first f 1 2 3 nan 1
//= faults 10 3 index out of bounds
