FIELD double f(record r) {
  double v = 1, *p = r.type == 2 ? NULL : &v;
  return *p;
}

//= first f 1 nan
//= faults 10 3 index out of bounds
