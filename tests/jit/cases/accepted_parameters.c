PARAM double cut = 18;
PARAM const int kind = 2;
PARAM bool on = true;
FILTER bool keep(record r) {
  return on && r.x > cut && r.type == kind;
}

//= keeps 1
//= first id 38
