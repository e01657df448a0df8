FILTER bool keep(record r) {
  static int seen;
  return ++seen > 3;
}

//= refused 2 writable global
