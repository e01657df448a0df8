FILTER bool keep(record r) {
  double (*f)(double) = sqrt;
  return f(r.x) > 1;
}

//= refused 2 function pointers
