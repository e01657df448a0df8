FILTER bool keep(record r) {
  return r.x >= 2 && r.x < 5 && r.y > -8;
}

//= keeps 4
//= first id 5 6 7 8
