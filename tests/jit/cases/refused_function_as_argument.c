FILTER bool keep(record r) {
  return sqrt != NULL;
}

//= refused 2 function pointers
