// What output costs a live WarpX. It needs the WarpX that `./dev bench` installs.
#include <fmt/format.h>

#include <sstream>

#include "apps/bench/peers/peers.hpp"
#include "apps/bench/programs.hpp"
#include "apps/tools/launch/mpi_job.hpp"

namespace jitstager::apps {
namespace {

constexpr std::string_view warpx_script =
#include <warpx_outputs.py.inc>
    ;

/// A uniform plasma of 2,097,152 electrons, of which 1% have uz above 2.326.
constexpr const char* warpx_deck = R"(max_step = 1000
warpx.verbose = 0
geometry.dims = 3
geometry.prob_lo = 0 0 0
geometry.prob_hi = 64e-6 64e-6 64e-6
amr.n_cell = 64 64 64
amr.max_level = 0
boundary.field_lo = periodic periodic periodic
boundary.field_hi = periodic periodic periodic
algo.particle_shape = 1
particles.species_names = electrons
electrons.species_type = electron
electrons.injection_style = NUniformPerCell
electrons.num_particles_per_cell_each_dim = 2 2 2
electrons.profile = constant
electrons.density = 1e20
electrons.momentum_distribution_type = gaussian
electrons.uz_th = 1
electrons.do_not_deposit = 1
diagnostics.diags_names = own
own.diag_type = Full
own.format = openpmd
own.intervals = 1
own.fields_to_plot = none
own.electrons.plot_filter_function(t,x,y,z,ux,uy,uz) = "uz > 2.326"
)";

}  // namespace

Rows beside_warpx(const PeerSetup& setup) {
  const char* prefix = std::getenv("JITSTAGER_WARPX");
  if (prefix == nullptr) return {};
  const ScratchDirectory scratch;
  const Path& folder = scratch.path();
  posix::publish_file(folder / "outputs.py", {warpx_script}, posix::Durability::visible);
  posix::publish_file(folder / "inputs", {warpx_deck}, posix::Durability::visible);
  run_jitstager({"run",
                 "-e",
                 "uz > 2.326",
                 "--placement",
                 "tap",
                 "--when-late",
                 "wait",
                 "-o",
                 folder / "out",
                 "--",
                 "env",
                 "-C",
                 folder,
                 "OMP_NUM_THREADS=1",
                 "PYTHONPATH=" + posix::installed_path("lib/python3/dist-packages").string(),
                 Path(prefix) / "bin/python",
                 "-B",
                 "outputs.py",
                 "inputs",
                 std::to_string(setup.rounds),
                 "times"});
  std::istringstream lines(posix::read_file(folder / "times"));
  std::array<Times, 4> times;
  for (double own = 0, tap = 0, synchronising = 0; lines >> own >> tap >> synchronising;) {
    times[0].push_back(tap);
    times[1].push_back(own);
    times[2].push_back(tap + synchronising);
    times[3].push_back(own + synchronising);
  }
  const std::string name = "WarpX, 2 million particles, 1%, blocked";
  const std::string unit = "x its plot_filter_function diagnostic";
  return {share_of(name, times[0], times[1], unit, 0.333),
          share_of(name + ", with synchronising velocities", times[2], times[3], unit)};
}

}  // namespace jitstager::apps
