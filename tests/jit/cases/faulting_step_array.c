FIELD double f(record r) {
  return step.lo[r.type - 1];
}

//= faults 10 2 index out of bounds
