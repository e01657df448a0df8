FILTER bool keep(record r) {
  while (r.id == 5) {}
  return false;
}

//= keeps 1
//= faults 1 2 too many loop iterations
