// A hundred particles drift along x, beside a small grid.
#include <iostream>
#include <smarttap.hpp>

struct Particle {
  double x, y;
};

int main() {
  std::vector<int64_t> ids(100);
  std::vector<Particle> particles(100);
  const std::vector<double> density = {11, 12, 13, 21, 22, 23};
  jitstager::Tap tap("atoms");
  for (int timestep = 0; timestep < 30; timestep += 10) {
    for (int i = 0; i < 100; ++i) {
      ids[i] = i + 1;
      particles[i] = {1.0 * (i + timestep), 1.0 * (i % 10)};
    }
    jitstager::Tap::Step step = tap.begin(timestep, 0.5 * timestep);
    step.array("density", density.data(), {2, 3}, {0, 0}, {2, 3});
    step.field("id", ids).field("x", particles, &Particle::x).field("y", particles, &Particle::y);
    if (!step.end()) std::cerr << tap.error() << '\n';
  }
}
