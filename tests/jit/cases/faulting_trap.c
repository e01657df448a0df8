FILTER bool keep(record r) {
  if (r.id == 2) __builtin_trap();
  return false;
}

//= keeps 1
//= faults 1 2 a failed assert, or code marked unreachable
