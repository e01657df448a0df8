// The solute in every step, and the solvent only in every Nth.
PARAM int first_solvent = 1, last_solvent = 2;  // Its atom types.
PARAM int every = 10;

FILTER bool wanted(record r) {
  return r.type < first_solvent || r.type > last_solvent || step.index % every == 0;
}
