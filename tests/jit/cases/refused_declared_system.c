int system(const char *);
FILTER bool keep(record r) {
  return system("true");
}

//= refused 3 'system' is not available
