FIELD double f(record r) {
  if (r.type == 3) __builtin_unreachable();
  return r.type;
}

//= first f 1 2 nan 4
//= faults 10 2 a failed assert, or code marked unreachable
