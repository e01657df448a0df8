PARAM double cut = 1;
FILTER bool keep(record r) {
  cut = 2;
  return true;
}

//= refused 3 jitstager set
