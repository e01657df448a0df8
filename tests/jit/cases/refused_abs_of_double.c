FILTER bool keep(record r) {
  return abs(r.x) > 1;
}

//= refused 2 use fabs()
