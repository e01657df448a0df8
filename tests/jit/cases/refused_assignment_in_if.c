FILTER bool keep(record r) {
  if (r.type = 2) return true;
  return false;
}

//= refused 2 write '=='
