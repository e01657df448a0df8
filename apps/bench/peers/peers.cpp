// `bench peers`.
#include "apps/bench/peers/peers.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"

namespace jitstager::apps {

void require_same_count(double theirs, size_t ours) {
  if (theirs != static_cast<double>(ours))
    throw Error(fmt::format("a peer kept {} atoms, and we {}", theirs, ours));
}

Rows bench_peers(const Options& options) {
  stager::KernelCache kernels;
  const PeerSetup setup{kernels, options.quick ? 5 : 15};
  const auto part = [&setup](Rows (*measure)(const PeerSetup&)) {
    return std::bind_front(measure, setup);
  };
  return run_parts(options, {{"c", part(beside_c)},
                             {"python", part(beside_python)},
                             {"field", part(with_costly_field)},
                             {"small", part(with_small_steps)},
                             {"first", part(with_first_steps)},
                             {"sst", part(beside_sst)},
                             {"writers", part(beside_writers)},
                             {"dumps", part(beside_dumps)},
                             {"routes", part(in_own_lammps)},
                             {"overhead", part(over_whole_runs)},
                             {"warpx", part(beside_warpx)},
                             {"intake", part(beside_fi_read)}});
}

}  // namespace jitstager::apps
