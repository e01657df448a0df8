PAIR bool close(record a, record b, double distance) { return distance < global_mean(x); }

//= refused 1 a PAIR function cannot use features
