BATCH void f(batch b) {
  for (int i = 0; i < b.count; i++) if (record_at(b, i).x > global_mean(x)) emit(b, i);
}
//= keeps 20
