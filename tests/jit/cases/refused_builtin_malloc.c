FILTER bool keep(record r) {
  return __builtin_malloc(8) != NULL;
}

//= refused 2 'malloc' is not available
