// jitstager-gtc STEPS [PARTICLES]
//
// Output like that of the fusion code GTC: particles in a torus, as structs, 188 MB a rank unless
// their total is given. They go to the stream "ions", which plane.c cuts down to a poloidal plane.
// After each step it writes a checkpoint, and it starts from the last one if the run has any, on
// whatever number of ranks.
#include <numbers>

#include "apps/workloads/workload.hpp"

using namespace workload;

namespace {

struct Particle {
  double id, psi, theta, zeta, rho_parallel, weight, mu, energy;
};

constexpr int64_t members = sizeof(Particle) / sizeof(double);
constexpr int64_t usual_particles = 188'000'000 / sizeof(Particle);
constexpr double turn = 2 * std::numbers::pi;

Particle first_state(int64_t id, int64_t total) {
  const auto spread = [id](double step) { return std::fmod(static_cast<double>(id) * step, 1); };
  return {static_cast<double>(id),
          0.1 + 0.8 * spread(std::numbers::phi),
          turn * spread(std::numbers::sqrt2),
          turn * static_cast<double>(id) / static_cast<double>(total),
          spread(std::numbers::e) - 0.5,
          1e-3,
          0.5,
          1};
}

void push(Particle& particle) {
  particle.zeta = std::fmod(particle.zeta + 0.2 * particle.rho_parallel + turn, turn);
  particle.theta =
      std::fmod(particle.theta + 0.1 * particle.rho_parallel / particle.psi + turn, turn);
  particle.weight += 1e-4 * (particle.theta - particle.zeta);
}

void give_ions(smarttap* tap, int64_t timestep, const std::vector<Particle>& particles) {
  Job::check(smarttap_begin(tap, timestep, NAN));
  const char* first = reinterpret_cast<const char*>(particles.data());
  for (const char* name :
       {"marker", "psi", "theta", "zeta", "rho_parallel", "weight", "mu", "energy"}) {
    Job::check(smarttap_field(tap, name, SMARTTAP_F64, first, sizeof(Particle)));
    first += sizeof(double);
  }
  Job::check(smarttap_end(tap, particles.size()));
}

}  // namespace

int main(int count, char** words) {
  if (count < 2 || count > 3) return 2;
  const Job job;
  smarttap* ions = job.open("ions");
  smarttap* restart = job.open("restart");

  Indices shape(SMARTTAP_MAX_DIMENSIONS);
  smarttap_type type{};
  int dimensions = 0;
  const bool restarts =
      smarttap_shape(restart, -1, "particles", &type, &dimensions, shape.data()) == SMARTTAP_OK;
  const int64_t total = restarts     ? shape[0]
                        : count == 3 ? std::atoll(words[2])
                                     : usual_particles * job.ranks;
  const Indices offset{job.border(total), 0};
  const Indices extent{job.border(total, 1) - offset[0], members};
  const smarttap_slab own = slab_of(offset, extent);
  std::vector<Particle> particles(extent[0]);
  int64_t timestep = 0;
  if (restarts) {
    const int64_t one = 1;
    const smarttap_slab scalar{.dimensions = 1, .count = &one};
    Job::check(smarttap_read(restart, -1, "timestep", SMARTTAP_I64, &scalar, &timestep));
    Job::check(smarttap_read(restart, -1, "particles", SMARTTAP_F64, &own, particles.data()));
  }
  for (int64_t p = 0; !restarts && p < extent[0]; ++p)
    particles[p] = first_state(offset[0] + p, total);

  for (const int64_t end = timestep + std::atoll(words[1]); timestep < end;) {
    for (Particle& particle : particles) push(particle);
    give_ions(ions, ++timestep, particles);
    Job::check(smarttap_begin(restart, timestep, NAN));
    Job::check(smarttap_scalar(restart, "timestep", SMARTTAP_I64, &timestep));
    declare(restart, "particles", SMARTTAP_F64, {total, members});
    Job::check(smarttap_write(restart, "particles", &own, particles.data()));
    Job::check(smarttap_end(restart, 0));
  }
  for (smarttap* tap : {ions, restart}) Job::check(smarttap_close(tap));
}
