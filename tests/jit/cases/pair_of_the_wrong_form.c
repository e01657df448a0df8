PAIR bool close(record a, record b) { return a.x < b.x; }

//= refused 1 bool f(record a, record b, double distance)
