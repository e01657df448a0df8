FILTER bool keep(record r) {
  *(double *)&step.time = 2;
  return true;
}

//= refused 2 only its own locals
