// A window that follows a shock front along x. The front is the foremost atom that has been set
// moving. It is known from the step before, so `ahead` must cover its travel between outputs.
PARAM double moving = 3, behind = 20, ahead = 10;

double shocked_x(record r) { return r.vx > moving ? r.x : NAN; }

FILTER bool near_front(record r) {
  const double front = global_max(shocked_x);
  return r.x > front - behind && r.x < front + ahead;
}
