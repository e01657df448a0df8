FILTER bool keep(record r) {
  __js_mark(1000000);
  return true;
}

//= refused 2 reserved
