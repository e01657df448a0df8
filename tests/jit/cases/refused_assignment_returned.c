FILTER bool keep(record r) {
  return r.type = 2;
}

//= refused 2 write '=='
