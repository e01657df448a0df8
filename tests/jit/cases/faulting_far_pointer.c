FIELD double f(record r) {
  char v[2], *p = v + (r.id << 32);
  *p = 1;
  return v[0];
}

//= faults 40 2 index out of bounds
