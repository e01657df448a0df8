const double t[1] = {1};
FILTER bool keep(record r) {
  *(double *)t = 2;
  return true;
}

//= refused 3 only its own locals
