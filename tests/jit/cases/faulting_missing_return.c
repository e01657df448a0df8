FIELD double f(record r) {
  if (r.type < 4) return 1;
}

//= first f 1 1 1 nan
//= faults 10 3 function ended without a return
