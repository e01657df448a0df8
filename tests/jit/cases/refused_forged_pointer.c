FILTER bool keep(record r) {
  return *(double *)r.id > 0;
}

//= refused 2 forged
