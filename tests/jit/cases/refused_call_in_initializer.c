const double cutoff = pow(2, 1.0 / 6);

//= refused 1 use a #define
