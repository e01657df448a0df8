FILTER bool f(record r) { return r.x > global_mean(tipe); }
//= refused 1 unknown column 'tipe'
