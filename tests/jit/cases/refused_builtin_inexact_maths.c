FILTER bool keep(record r) {
  return __builtin_exp(r.x) > 2;
}

//= refused 2 not available
