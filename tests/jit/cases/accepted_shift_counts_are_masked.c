FIELD int f(record r) {
  return 1 << (31 + r.type);
}

//= first f 1 2 4
