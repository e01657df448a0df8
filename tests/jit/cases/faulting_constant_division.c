FIELD double f(record r) {
  return 1 / 0;
}

//= faults 40 2 integer division by zero
