FIELD double f(record r) {
  return ((const double *)&r)[1000 * r.type];
}

//= faults 40 2 index out of bounds
