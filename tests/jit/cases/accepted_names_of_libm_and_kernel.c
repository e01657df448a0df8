const double gamma = 10, y0 = 4, y1 = 3, index = 1;
const int call = 1, input = 2, copies = 3;
#define TILE oops
double time(record r) { return r.x + call + input - copies; }
FILTER bool keep(record r) {
  return time(r) > gamma + y0 + y1 + index;
}

//= keeps 3
