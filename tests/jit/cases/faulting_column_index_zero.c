FIELD double f(record r) {
  return r.c_s[r.type - 1];
}

//= first f nan 11 22
//= faults 10 2 index out of bounds
