BATCH void pick(batch b) {
  for (;;) emit(b, 0);
}

//= keeps 40
//= faults 40 2 too many loop iterations
