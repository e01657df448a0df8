BATCH void pick(batch b) {
  emit(b, 0);
  emit(b, b.count);
}

//= keeps 40
//= faults 40 3 index out of bounds
