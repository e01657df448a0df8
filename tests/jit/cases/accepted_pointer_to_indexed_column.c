double sum(const double *v) { return v[0] + v[1] + v[2]; }
FIELD double f(record r) { return sum(&r.c_s[1]); }

//= first f 6 36
