FILTER bool keep(record r) {
  long double v = r.x;
  return v > 1;
}

//= refused 2 'long double' is not allowed
