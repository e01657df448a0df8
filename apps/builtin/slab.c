// Keeps the records within half the thickness of a plane, which has the normal n and passes through
// the point p. For a tokamak about the z axis, nx = -sin(phi) and ny = cos(phi) give its
// cross-section at the toroidal angle phi.

PARAM double nx = 0, ny = 0, nz = 1;
PARAM double px = 0, py = 0, pz = 0;
PARAM double thickness = 1;

FILTER bool in_slab(record r) {
  double along = (r.x - px) * nx + (r.y - py) * ny;
#if has_column(z)
  along += (r.z - pz) * nz;
#endif
  return fabs(along) <= thickness / 2 * sqrt(nx * nx + ny * ny + nz * nz);
}
