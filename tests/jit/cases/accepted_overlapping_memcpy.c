FIELD double f(record r) {
  char v[6] = {1, 2, 3, 4, 5, 6};
  memcpy(v + 1, v, r.type);
  return v[r.type];
}

//= first f 1 2 3 4
