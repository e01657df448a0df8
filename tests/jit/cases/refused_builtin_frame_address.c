FILTER bool keep(record r) {
  return __builtin_frame_address(0) != NULL;
}

//= refused 2 not available
