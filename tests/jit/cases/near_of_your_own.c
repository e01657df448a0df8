static bool near(double a, double b) { return fabs(a - b) < 1; }
enum { WEIGHT = 2 };
FILTER bool f(record r) { const double global_mean = 3; return near(r.x, global_mean * WEIGHT); }
//= keeps 3
