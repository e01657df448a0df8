/* A hundred particles drift along x. It also builds with
 *   cc drift.c $(pkg-config --cflags --libs smarttap) */
#include <smarttap.h>
#include <stdio.h>

int main(void) {
  enum { count = 100 };
  int64_t id[count];
  double position[count][2];
  smarttap* tap;
  smarttap_open(&tap, "atoms", 0, 1);
  for (int timestep = 0; timestep < 30; timestep += 10) {
    for (int i = 0; i < count; i++) {
      id[i] = i + 1;
      position[i][0] = i + timestep;
      position[i][1] = i % 10;
    }
    smarttap_begin(tap, timestep, 0.5 * timestep);
    smarttap_field(tap, "id", SMARTTAP_I64, id, sizeof id[0]);
    smarttap_field(tap, "x", SMARTTAP_F64, &position[0][0], sizeof position[0]);
    smarttap_field(tap, "y", SMARTTAP_F64, &position[0][1], sizeof position[0]);
    if (smarttap_end(tap, count) != SMARTTAP_OK) fprintf(stderr, "%s\n", smarttap_error(tap));
  }
  return smarttap_close(tap);
}
