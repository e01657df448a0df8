FILTER bool keep(record r) {
  __asm__("nop");
  return true;
}

//= refused 2 assembly
