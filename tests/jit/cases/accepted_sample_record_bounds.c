FILTER bool keep(record r) {
  return sample_record(r, 1) && !sample_record(r, 0);
}

//= keeps 40
