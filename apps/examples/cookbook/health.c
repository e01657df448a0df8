// Keeps nothing while all is well, so `jitstager top` shows at once when something is not.
PARAM double speed_limit = 50;

enum { WELL, NOT_A_NUMBER, RUNAWAY };

FIELD int problem(record r) {
  if (!isfinite(r.x + r.y + r.z + r.vx + r.vy + r.vz)) return NOT_A_NUMBER;
  return sqrt(r.vx * r.vx + r.vy * r.vy + r.vz * r.vz) > speed_limit ? RUNAWAY : WELL;
}

FILTER bool unwell(record r) { return problem(r) != WELL; }
