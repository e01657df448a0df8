FILTER bool f(record r) { return r.id < global_kept(); }
//= refused 1 only a STEER
