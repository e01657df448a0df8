FILTER bool keep(record r) {
  return x > 1;
}

//= refused 2 the column is r.x
