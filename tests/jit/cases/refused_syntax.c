FILTER bool keep(record r) {
  return r.x >;
}

//= refused 2 expected expression
