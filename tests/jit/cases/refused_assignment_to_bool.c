FILTER bool keep(record r) {
  bool ok = r.type = 2;
  return ok;
}

//= refused 2 write '=='
