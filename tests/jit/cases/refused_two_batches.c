BATCH void a(batch b) {}
BATCH void c(batch b) {}

//= refused 2 one BATCH
