FILTER bool keep(record r) {
  return is(r.element, "Cu") && !is(r.element, "C") && !is(r.element, "Cux");
}

//= keeps 20
//= first id 1 3
