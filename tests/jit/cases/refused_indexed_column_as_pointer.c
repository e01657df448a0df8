double sum(const double *v) { return v[0] + v[1] + v[2]; }
FIELD double f(record r) { return sum(r.c_s); }

//= refused 2 &r.c_s[1]
