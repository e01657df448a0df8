// Finds the laser pulse in the stream of fields, for --region z=hi-lag-5e-6:hi-lag+5e-6.
// The window moves between two outputs, so the pulse's place is kept as a distance from its front.
// WarpX's antenna also sends a pulse backwards, which pulls the mean until it has left the window.
PARAM double lag = 5e-6;

double intensity(record r) { return r.E_y * r.E_y; }
double moment(record r) { return intensity(r) * r.z; }

STEER void follow(void) {
  if (global_sum(intensity) > 0) lag = global_max(z) - global_sum(moment) / global_sum(intensity);
}
