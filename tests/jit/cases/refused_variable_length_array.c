FILTER bool keep(record r) {
  double v[r.type];
  return v[0];
}

//= refused 2 variable-length
