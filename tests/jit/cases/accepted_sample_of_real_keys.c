FILTER bool whole_keys_agree(record r) { return sample((double)r.id, 0.5) == sample(r.id, 0.5); }
FIELD bool fractions_differ(record r) {
  int kept = 0;
  for (int i = 1; i < 100; i++) kept += sample(i / 100.0, 0.5);
  return kept > 30 && kept < 70;
}

//= keeps 40
//= first fractions_differ 1
