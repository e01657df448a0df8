#define TOP(of, q) (r.of > global_quantile(of, q))
#define COLUMN c_s[1]
FILTER bool f(record r) { const double q = 0.9; return TOP(COLUMN, q); }
//= keeps 4
