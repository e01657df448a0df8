FIELD int f(record r) {
  const int k = 40;
  return r.type == 1 ? 1 << k : INT_MIN / -1;
}

//= first f 256 -2147483648
