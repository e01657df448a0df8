FIELD double f(record r) {
  double v[2] = {1, 2}, *p = v;
  return *(p + r.type);
}

//= first f 2 nan
//= faults 30 3 index out of bounds
