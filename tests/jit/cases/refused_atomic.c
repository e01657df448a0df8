FILTER bool keep(record r) {
  int n = 0;
  return __sync_fetch_and_add(&n, 1);
}

//= refused 3 not allowed
