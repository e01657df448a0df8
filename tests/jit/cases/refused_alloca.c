FILTER bool keep(record r) {
  char *p = __builtin_alloca(r.id);
  return p[0];
}

//= refused 2 alloca
