// Defects, and the atoms round them, across ranks and periodic borders.
PARAM double cut = -3.0, radius = 2.5;

FIELD bool defect(record r) { return r.c_pe > cut; }

FILTER bool nearby(record r) { return defect(r) || near(r, defect, radius); }
