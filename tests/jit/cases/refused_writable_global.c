int seen;
FILTER bool keep(record r) {
  return ++seen > 3;
}

//= refused 1 writable global
