FILTER bool keep(record r) {
  return r.type > 1 && 6 / (r.type - 1) == 3;
}

//= keeps 10
