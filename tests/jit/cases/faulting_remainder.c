FILTER bool keep(record r) {
  return 7u % (r.id - 40) > 100;
}

//= keeps 1
//= faults 1 2 integer division by zero
