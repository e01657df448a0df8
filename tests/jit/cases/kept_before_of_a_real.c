FILTER bool f(record r) { return kept_before(r.x); }
//= refused 1 column of integers
