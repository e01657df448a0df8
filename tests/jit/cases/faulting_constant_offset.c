const double t[2] = {1, 2};
FIELD double f(record r) {
  return *(t + 100);
}

//= faults 40 3 index out of bounds
