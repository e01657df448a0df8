FILTER bool keep(record r) {
  return r.element == "Cu";
}

//= refused 2 is(r.element
