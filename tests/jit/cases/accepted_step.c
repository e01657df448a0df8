FIELD double f(record r) {
  return step.index + step.timestep + step.time + step.hi[0] + step.cell[1][1];
}
FIELD int p(record r) { return step.periodic[r.type % 3]; }
FIELD double dt(record r) { return step.attr.dt; }

//= first f 770.5
//= first p 0 1 1
//= first dt 0.005
