long count(long n) {
  return n ? 1 + count(n - 1) : 0;
}
FIELD double f(record r) {
  return count(r.id);
}

//= refused 2 recursion
