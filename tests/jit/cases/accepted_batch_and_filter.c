BATCH void pick(batch b) {
  for (long i = 0; i < b.count; i += 2) emit(b, i);
}
FILTER bool keep(record r) {
  return r.type == 3;
}

//= keeps 10
//= first id 3 7
