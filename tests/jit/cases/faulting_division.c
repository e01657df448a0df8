FIELD int f(record r) {
  return 12 / (r.type - 2);
}

//= first f -12 0 12
//= faults 10 2 integer division by zero
