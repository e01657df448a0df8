static const char *names[] = {"Al", "Cu"};
FILTER bool keep(record r) {
  return is(r.element, names[r.type / 3]);
}

//= keeps 20
//= first id 2 3 6
