double f(double) __asm__("exit");
FILTER bool keep(record r) {
  return f(1);
}

//= refused 1 assembly
