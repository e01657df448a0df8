FILTER bool keep(record r) {
  int unused = 1 / (r.type - 1);
  return false;
}

//= keeps 10
//= faults 10 2 integer division by zero
