FILTER bool keep(record r) {
  return r.c_s[0] > 1;
}

//= refused 2 unknown column 'c_s[0]'
