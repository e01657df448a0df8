FIELD const char *f(record r) { return "a"; }

//= refused 1 returns a number
