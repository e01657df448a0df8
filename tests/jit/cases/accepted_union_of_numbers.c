FIELD int f(record r) {
  union { double d; long n; } u = {r.x};
  return u.n >> 52;
}

//= first f 0 1022 1023
