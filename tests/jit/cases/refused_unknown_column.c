FILTER bool keep(record r) {
  return r.typ > 1;
}

//= refused 2 unknown column 'typ'. Did you mean 'type'?
