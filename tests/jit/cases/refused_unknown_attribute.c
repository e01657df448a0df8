FILTER bool keep(record r) {
  return step.attr.temp > 1;
}

//= refused 2 unknown step attribute 'temp'
