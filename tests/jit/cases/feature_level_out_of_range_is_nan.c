PARAM double q = 2;
FILTER bool f(record r) { return isnan(global_quantile(x, q)); }
//= keeps 40
