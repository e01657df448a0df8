FIELD int f(record r) {
  return r.type == 1 ? 1e30 * r.id : r.type == 2 ? -1e30 * r.id : NAN * r.id;
}

//= first f 2147483647 -2147483648 0
