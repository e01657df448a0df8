FILTER bool keep(record r) {
  spin: if (r.id == 5) goto spin;
  return false;
}

//= keeps 1
//= faults 1 2 too many loop iterations
