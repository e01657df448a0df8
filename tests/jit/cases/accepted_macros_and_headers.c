#include <math.h>
#include <stdint.h>
#include <stdbool.h>
#define SQUARE(v) ((v) * (v))
FIELD double f(record r) {
  const int32_t n = SQUARE(r.type);
  return n + floor(M_PI);
}

//= first f 4 7
