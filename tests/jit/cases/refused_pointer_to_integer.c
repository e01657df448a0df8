FIELD long f(record r) {
  return (long)&r;
}

//= refused 2 forged
