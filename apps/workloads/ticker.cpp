// jitstager-ticker RANK RANKS FIRST END RECORDS PAUSE FLUSH_EVERY
//
// One rank of the plainest simulation, for killing. It makes the timesteps from FIRST up to END,
// pausing PAUSE seconds after each. Its records have consecutive ids and
// t, the timestep. It prints a timestep whenever a flush has shown that all up to it are safe.
#include <smarttap.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

int main(int count, char** words) {
  if (count != 8) return 2;
  const int rank = std::atoi(words[1]);
  const int64_t end = std::atoll(words[4]);
  const int64_t flush_every = std::atoll(words[7]);
  std::vector<int64_t> ids(std::atoll(words[5]));
  std::iota(ids.begin(), ids.end(), rank * ids.size());

  smarttap* tap = nullptr;
  const auto succeeded = [&tap](int code) {
    if (code != SMARTTAP_OK) std::fprintf(stderr, "error: %s\n", smarttap_error(tap));
    if (const char* warning = smarttap_warning(tap)) std::fprintf(stderr, "warning: %s\n", warning);
    return code == SMARTTAP_OK;
  };
  bool all_safe = succeeded(smarttap_open(&tap, "atoms", rank, std::atoi(words[2])));
  for (int64_t timestep = std::atoll(words[3]); timestep < end; ++timestep) {
    smarttap_begin(tap, timestep, NAN);
    smarttap_field(tap, "id", SMARTTAP_I64, ids.data(), sizeof ids[0]);
    smarttap_field(tap, "t", SMARTTAP_I64, &timestep, 0);
    all_safe &= succeeded(smarttap_end(tap, ids.size()));
    if ((timestep + 1) % flush_every == 0 || timestep + 1 == end) {
      all_safe &= succeeded(smarttap_flush(tap));
      if (all_safe) std::printf("%ld\n", timestep);
      std::fflush(stdout);
    }
    ::usleep(static_cast<useconds_t>(1e6 * std::atof(words[6])));
  }
  const int closed = smarttap_close(tap);
  tap = nullptr;
  return succeeded(closed) && all_safe ? 0 : 1;
}
