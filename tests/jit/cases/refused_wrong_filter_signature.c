FILTER bool keep(double x) { return x > 1; }

//= refused 1 takes one record
