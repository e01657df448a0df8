FILTER bool keep(record r) {
  return 10 < r.x < 20;
}

//= refused 2 Write 'a < x && x < b'
