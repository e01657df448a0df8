// The solute, with every solvent molecule that has an atom within `shell` of it. Run it with
// `--whole mol --features same-step`.
PARAM int last_solute_type = 12;
PARAM double shell = 5;

FILTER bool is_near_solute(record r) { return near(r, r.type <= last_solute_type, shell); }
