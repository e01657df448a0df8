FILTER bool keep(record r) {
  assert(r.x < 19);
  return false;
}

//= keeps 2
//= faults 2 2 a failed assert, or code marked unreachable
