FILTER bool f(record r) {
  return r.x > -2,5;
}

//= refused 2 before this comma
