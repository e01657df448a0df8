extern char **const environ;
FILTER bool keep(record r) {
  return environ != NULL;
}

//= refused 1 outside the snippet
