BATCH void pick(batch b) {
  b.count = 1000;
  if (record_at(b, 500).x > 0) emit(b, 0);
}
FILTER bool keep(record r) {
  return r.type == 1;
}

//= keeps 10
//= faults 10 3 index out of bounds
