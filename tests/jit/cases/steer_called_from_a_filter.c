PARAM int n = 0;
STEER void s(void) { n++; }
FILTER bool f(record r) { s(); return n; }
//= refused 3 nothing may call it
