FIELD double f(record r) {
  return 1 / r.x;
}

//= first f inf 2
