FILTER bool keep(record r) {
  return sample(r.id, 0.25);
}

//= keeps 7
//= first id 3 10 18 20 21 33 40
