// Each sputtered atom once, in the first step that finds it above the surface and leaving.
PARAM double height = 50;

FILTER bool leaving(record r) { return r.z > height && r.vz > 0 && !kept_before(r.id); }
