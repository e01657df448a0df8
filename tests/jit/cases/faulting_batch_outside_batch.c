FILTER bool keep(record r) {
  emit((batch){40}, 0);
  return false;
}

//= faults 40 2 index out of bounds
