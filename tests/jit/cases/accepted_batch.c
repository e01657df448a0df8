BATCH void pick(batch b) {
  long best = 0;
  for (long i = 1; i < b.count; i++)
    if (record_at(b, i).x > record_at(b, best).x) best = i;
  emit(b, best);
  emit(b, 2);
}

//= keeps 2
//= first id 3 40
