bool odd(long n); bool even(long n) { return !n || odd(n - 1); } bool odd(long n) { return n && even(n - 1); }
FILTER bool keep(record r) {
  return even(r.id);
}

//= refused 1 recursion
