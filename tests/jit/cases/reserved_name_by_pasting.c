#define CALL(a, b) a##b(0)
FILTER bool f(record r) { return CALL(__js_, feature) > global_mean(x); }
//= refused 2 reserved
