// Keeps an atom each time that it has moved `hop` from where it was last kept, as a dump does with
// `compute displace/atom refresh`.
PARAM double hop = 1;

FILTER bool has_hopped(record r) {
  const double dx = r.xu - when_kept(r, xu);
  const double dy = r.yu - when_kept(r, yu);
  const double dz = r.zu - when_kept(r, zu);
  return sqrt(dx * dx + dy * dy + dz * dz) > hop;
}
