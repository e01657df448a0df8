FIELD double f(record r) {
  long bits = 0x7ffd00001000 + r.id;
  double *p;
  memcpy(&p, &bits, sizeof p);
  *p = 1;
  return 1;
}

//= faults 40 5 index out of bounds
