FILTER bool keep(record r) {
  union { long n; double *p; } u = {r.id};
  return *u.p > 0;
}

//= refused 2 forged
