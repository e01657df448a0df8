// Raises an alert and stops the run if it loses atoms, or if one runs away.
PARAM double speed_limit = 100, expected = 0;

double speed(record r) { return sqrt(r.vx * r.vx + r.vy * r.vy + r.vz * r.vz); }

SERIES double atoms(void) { return global_count(); }
SERIES double fastest(void) { return global_max(speed); }

STEER void check(void) {
  expected = fmax(expected, atoms());
  // The sum counts the atoms whose speed is NaN too.
  const bool runs_away = global_sum(!(speed < speed_limit)) > 0;
  if (runs_away) alert("an atom is running away");
  if (atoms() < expected) alert("atoms are lost");
  if (runs_away || atoms() < expected) stop();
}
