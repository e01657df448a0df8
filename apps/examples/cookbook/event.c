// Stores only the steps round an event, such as the start of a cascade. Run it with
// `--before 20 --after 100`.
PARAM double speed = 20;

SERIES double fastest(void) { return sqrt(global_max(vx * vx + vy * vy + vz * vz)); }
TRIGGER bool has_begun(void) { return fastest() > speed; }
