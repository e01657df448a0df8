FIELD int f(record r) {
  int v[4] = {5, 6, 7, 8};
  return v[r.type - 2];
}

//= first f 0 5 6
//= faults 10 3 index out of bounds
