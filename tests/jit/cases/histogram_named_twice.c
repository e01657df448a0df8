HISTOGRAM(h, x, 0, 1, 4);
HISTOGRAM(h, y, 0, 1, 4);
//= refused 2 name of its own
