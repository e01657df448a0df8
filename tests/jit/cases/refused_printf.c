#include <stdio.h>
FILTER bool keep(record r) {
  printf("hello");
  return true;
}

//= refused 3 'printf' is not available
