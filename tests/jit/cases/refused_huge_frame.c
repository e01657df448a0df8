FILTER bool keep(record r) {
  double v[1000000];
  return v[r.id];
}

//= refused 1 stack frame is too large
