FIELD int f(record r) {
  uint64_t bits;
  memcpy(&bits, &r.x, sizeof bits);
  return bits >> 52;
}

//= first f 0 1022 1023
